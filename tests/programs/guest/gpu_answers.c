// Stands in for ROCm's HSA or Level Zero, depending on the name of its file, and gives every address the type
// in GPU_TYPE and the kind of owner in GPU_OWNER. The first buffer that is staged ends the process.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

// NOLINTBEGIN(readability-identifier-naming): the vendors' names
int hsa_amd_pointer_info(void* address, uint32_t* info) {
  info[1] = atoi(getenv("GPU_TYPE"));
  return address == NULL;
}

int hsa_agent_get_info(uint64_t agent, int attribute, int* value) {
  *value = atoi(getenv("GPU_OWNER"));
  return agent != 0 || attribute != 17;
}

int zeDriverGet(uint32_t* count) {
  *count = 1;
  return 0;
}

int zeContextCreate(void) { return 0; }

int zeMemGetAllocProperties(void* context, void* address, uint32_t* properties) {
  properties[4] = atoi(getenv("GPU_TYPE"));
  return context == address;
}

int PMPI_Pack(void) {
  puts("staged");
  fflush(stdout);
  _Exit(0);
}
// NOLINTEND(readability-identifier-naming)
