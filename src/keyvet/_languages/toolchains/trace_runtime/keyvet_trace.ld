/* Puts the functions of C++'s standard library together, so that the runtime can tell them from the program's own. */
SECTIONS {
  .library : {
    keyvet_library_start = .;
    *(.text._ZSt* .text._ZNS[a-z]* .text._ZNKS[a-z]* .text._ZZNSt* .text._ZN9__gnu_cxx* .text._ZNK9__gnu_cxx*)
    keyvet_library_end = .;
  }
} INSERT BEFORE .text;
