/* The runtime for gcc's -fsanitize-coverage=trace-pc. It writes the record that _languages/traces.py reads. */
#include <fcntl.h>
#include <stdint.h>
#include <unistd.h>

enum { EDGES = 1 << 16 };
extern char __executable_start[], keyvet_library_start[], keyvet_library_end[];
static uint64_t steps, hits[EDGES], record[1 + 2 * EDGES];
static uint32_t previous, taken;

/* gcc calls this in each basic block. An edge is a hash of two blocks' places within the program's file. */
void __sanitizer_cov_trace_pc(void) {
  char *place = (char *)__builtin_return_address(0);
  steps++;
  if (place >= keyvet_library_start && place < keyvet_library_end) return;
  uint32_t block = (uint32_t)(place - __executable_start) * 2654435761u >> 16;
  uint32_t edge = block ^ previous;
  previous = block >> 1;
  if (!hits[edge]++) record[1 + 2 * (taken++ % EDGES)] = edge;
}

__attribute__((destructor)) static void write_record(void) {
  record[0] = steps;
  for (uint32_t at = 0; at < taken; at++) record[2 + 2 * at] = hits[record[1 + 2 * at]];
  write(open("keyvet.trace", O_WRONLY | O_CREAT | O_TRUNC, 0600), record, 8 + 16 * taken);
}
