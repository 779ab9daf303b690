// Calls back through two inlined functions, and tells on which lines.
using Callback = int (*)(const int* lines);

namespace specimen {

[[gnu::always_inline]] inline int inner(Callback callback, int* lines) {
  return (lines[2] = __LINE__, callback(lines)) + 1;
}

[[gnu::always_inline]] inline int middle(Callback callback, int* lines) {
  return (lines[1] = __LINE__, inner(callback, lines)) * 3;
}

[[gnu::noinline]] static int outer(Callback callback, int* lines) {
  return (lines[0] = __LINE__, middle(callback, lines)) - 7;
}

}  // namespace specimen

extern "C" int enter(Callback callback, int* lines) {
  return specimen::outer(callback, lines) + 1;
}
