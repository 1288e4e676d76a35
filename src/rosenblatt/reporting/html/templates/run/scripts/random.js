/**
 * @file A port of NumPy's `default_rng(seed).random()`, so that a seed selects the same rows as in Python.
 * The constants are those of SeedSequence and PCG64.
 */

/** Return a function that generates uniform floats in [0, 1). */
function createRandomGenerator(seed) {
  const words = expandSeed(seed).map(BigInt);
  const readUint128 = (i) => (words[i + 1] << 96n) | (words[i] << 64n) | (words[i + 3] << 32n) | words[i + 2];
  const increment = (readUint128(4) << 1n) | 1n;
  const advanceState = (state) =>
    BigInt.asUintN(128, state * 0x2360ed051fc65da44385df649fccf645n + increment);
  let state = advanceState(advanceState(0n) + readUint128(0));
  return () => {
    state = advanceState(state);
    const xored = BigInt.asUintN(64, (state >> 64n) ^ state);
    const rotation = state >> 122n;
    const bits = BigInt.asUintN(64, (xored >> rotation) | (xored << (64n - rotation)));
    return Number(bits >> 11n) / 2 ** 53;
  };
}

/** Expand a 32-bit `seed` to eight 32-bit words, as SeedSequence does. */
function expandSeed(seed) {
  const applyXorShift = (word) => (word ^ (word >>> 16)) >>> 0;
  const createHasher = (key, multiplier) => (word) => {
    const keyedWord = word ^ key;
    key = Math.imul(key, multiplier);
    return applyXorShift(Math.imul(keyedWord, key));
  };
  const hashWord = createHasher(0x43b0d7e5, 0x931e8875);
  const pool = [seed, 0, 0, 0].map(hashWord);
  for (const source of pool.keys()) {
    for (const target of pool.keys()) {
      if (target === source) continue;
      pool[target] = applyXorShift(
        Math.imul(0xca01f9dd, pool[target]) - Math.imul(0x4973f715, hashWord(pool[source])),
      );
    }
  }
  return [...pool, ...pool].map(createHasher(0x8b51f9dd, 0x58f38ded));
}
