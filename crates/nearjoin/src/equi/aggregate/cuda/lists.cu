// One measure of each list of rows, as cell.rs would give it.
#include "digits.cuh"

// The values of `Kind` in cell.rs, and the order of the aggregates in mod.rs.
enum : u32 { UNSIGNED, SIGNED, FLOAT };
enum : u32 { SUM, MEAN, MIN, MAX };
// What became of a list.
enum : unsigned char { ONLY_NULLS, MEASURED, OVERFLOWED };
constexpr u32 MOST_DIGITS = 80;

// A sum has so many `digits`, of which the first is number `lowest`. The first four are for the fraction of a mean.
struct Measure {
  const u64* values;
  const bool* valid;  // or null
  u32 kind, aggregate;
  int lowest;
  u32 digits;
};

// The nearest double to a number whose digits are below 2^32, and which may have a `rest` below those.
__device__ __forceinline__ double rounded(const long long* digits, int top, int lowest, bool rest) {
  auto digit = [&](int place) { return place < 0 ? 0 : (u64)digits[place]; };
  const u32 spare = __clz((u32)digit(top));
  u64 leading = (digit(top) << 32 | digit(top - 1)) << spare | digit(top - 2) >> (32 - spare);
  rest |= (u32)(digit(top - 2) << spare) != 0;
  for (int place = 0; place < top - 2; place++) rest |= digits[place] != 0;
  const int exponent = 32 * (lowest + top - 1) - (int)(Term::ONE + spare);
  if (exponent + 63 >= -1022) return ldexp(__ull2double_rn(leading | rest), exponent);
  // A subnormal has fewer bits, and must be rounded only once.
  const u32 dropped = -1074 - exponent;
  if (dropped > 64) return 0;
  const u64 kept = leading >> 1 >> (dropped - 1), below = leading << (64 - dropped) | rest;
  return __longlong_as_double(kept + (below > 1ull << 63 || (below == 1ull << 63 && kept & 1)));
}

extern "C" __global__ void measure_lists(Measure measure, const u32* lists, const u64* offsets, u32 count, u64* results,
                                         unsigned char* outcomes) {
  const u64 list = thread_index();
  if (list >= count) return;
  long long digits[MOST_DIGITS];
  for (u32 i = 0; i < measure.digits; i++) digits[i] = 0;
  // A word that orders as the value does, and back.
  auto ranked = [&](u64 word) { return measure.kind == FLOAT ? in_order(word) : (long long)(word ^ (u64)(measure.kind == UNSIGNED) << 63); };
  long long best = 0;
  double special = 0;
  u32 found = 0;
  for (u64 entry = offsets[list]; entry < offsets[list + 1]; entry++) {
    const u32 row = lists[entry];
    if (measure.valid && !measure.valid[row]) continue;
    const u64 word = measure.values[row];
    const double value = __longlong_as_double(word);
    if (measure.aggregate >= MIN) {
      best = found == 0 ? ranked(word) : measure.aggregate == MIN ? min(best, ranked(word)) : max(best, ranked(word));
    } else if (measure.kind == FLOAT && !isfinite(value)) {
      special += value;
    } else {
      const bool is_negative = measure.kind == SIGNED && (long long)word < 0;
      const Term term = measure.kind == FLOAT ? Term::of(value) : Term{is_negative ? 0 - word : word, Term::ONE, is_negative};
      term.spread([&](u32 digit, u64 piece) { digits[(int)digit - measure.lowest] += piece; });
    }
    found++;
  }
  outcomes[list] = found ? MEASURED : ONLY_NULLS;
  results[list] = special != 0 ? (isnan(special) ? 0x7ffull << 52 | 1ull << 51 : __double_as_longlong(special)) : ranked(best);
  if (!found || measure.aggregate >= MIN || special != 0) return;

  long long carry = 0;
  for (u32 i = 0; i < measure.digits; i++) carry = (carry + digits[i]) >> 32;
  const bool is_negative = carry < 0;
  carry = 0;
  for (u32 i = 0; i < measure.digits; i++) {
    carry += is_negative ? -digits[i] : digits[i];
    digits[i] = (u32)carry, carry >>= 32;
  }
  int top = -1;
  u64 rest = 0;
  for (int i = measure.digits - 1; i >= 0; i--) {
    if (measure.aggregate == MEAN) rest = rest << 32 | digits[i], digits[i] = rest / found, rest %= found;
    if (top < 0 && digits[i]) top = i;
  }
  if (measure.kind == FLOAT || measure.aggregate == MEAN) {
    const double magnitude = top < 0 ? 0 : rounded(digits, top, measure.lowest, rest != 0);
    results[list] = __double_as_longlong(is_negative ? -magnitude : magnitude);
    if (!isfinite(magnitude)) outcomes[list] = OVERFLOWED;
  } else {
    const int units = (int)Term::ONE / 32 - measure.lowest;
    const u64 magnitude = (u64)digits[units + 1] << 32 | digits[units];
    results[list] = is_negative ? 0 - magnitude : magnitude;
    if (top > units + 1 || (measure.kind == SIGNED && magnitude > (1ull << 63) - !is_negative)) outcomes[list] = OVERFLOWED;
  }
}
