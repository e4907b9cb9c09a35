// Stands in for NVIDIA's driver, with one GPU and CUDA 12.2, and for another version of libtorch.

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int cuInit(unsigned flags) { return atoi(getenv("INIT_STATUS")); }
int cuDriverGetVersion(int *version) { return *version = 12020, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device, int index) { return *device = index, 0; }
int cuDeviceGetName(char *name, int room, int device) { return strncpy(name, "Tesla T4", room), 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { return *value = which == 75 ? 7 : 5, 0; }

#ifdef OTHER_LIBTORCH
uint64_t aoti_torch_abi_version(void) { return 2ULL << 56 | 12ULL << 48 | 1ULL << 40; }
#endif
