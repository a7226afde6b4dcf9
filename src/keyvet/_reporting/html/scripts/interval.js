// The rate at which a person agrees, as k of n with the Clopper-Pearson interval that keyvet gives elsewhere.

const TAIL = 0.025;

function kOfN(k, n) {
  const low = k > 0 ? chanceWhere(k - 1, n, 1 - TAIL) : 0;
  const high = k < n ? chanceWhere(k, n, TAIL) : 1;
  return `${number(k)} of ${number(n)} (${percent(low).slice(0, -1)}–${percent(high)})`;
}

// Only none is 0%, and only all is 100%.
function percent(rate) {
  if (rate === 0 || rate === 1) return `${100 * rate}%`;
  return `${rate < 0.01 ? Math.max(100 * rate, 0.01).toFixed(2) : Math.min(100 * rate, 99.9).toFixed(1)}%`;
}

// The chance of a hit at which k or fewer in n trials has the given probability.
function chanceWhere(k, n, probability) {
  let [low, high] = [0, 1];
  while (high - low > 1e-10) {
    const middle = (low + high) / 2;
    if (atMost(k, n, middle) > probability) low = middle;
    else high = middle;
  }
  return (low + high) / 2;
}

// In logarithms, since the first terms of a long sum are too small for a float.
function atMost(k, n, chance) {
  let [total, term] = [0, n * Math.log1p(-chance)];
  for (let hits = 0; hits <= k; hits++) {
    total += Math.exp(term);
    term += Math.log(((n - hits) / (hits + 1)) * (chance / (1 - chance)));
  }
  return total;
}
