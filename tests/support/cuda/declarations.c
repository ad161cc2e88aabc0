// Compiles only if our declarations of the driver's interface agree with the toolkit's.
#if __has_include(<cuda.h>)
#include <cuda.h>

#include "devices/cuda/functions.h"

#define SAME_VALUE(name, value) _Static_assert((name) == (value), #name);
TD_CUDA_CONSTANTS(SAME_VALUE)
#if CUDA_VERSION >= 13000
TD_CUDA_FATAL_ERRORS(SAME_VALUE)
#endif

#define SAME_TYPE(name, version, ...)                                                              \
  _Static_assert(                                                                                  \
      __builtin_types_compatible_p(__typeof__(cu##name##version), CUresult(__VA_ARGS__)), #name);
TD_CUDA_FUNCTIONS(SAME_TYPE)
SAME_TYPE(GraphInstantiateWithFlags, , CUgraphExec *, CUgraph, unsigned long long)
_Static_assert(sizeof(CUresult) == sizeof(int) && sizeof(CUjit_option) == sizeof(int), "enums");
#endif
