// A Paddle custom device, "opaque", for the tests. It has no kernels, so Paddle runs the CPU's on
// copies. Its addresses lie in pages that may not be touched: a read from the host is a crash.
#include <sys/mman.h>

#include <cstring>

#include "paddle/phi/backends/device_ext.h"

namespace {

constexpr size_t kCapacity = size_t{1} << 30;
constexpr size_t kAlignment = 256;
char* forbidden;  // the addresses that Paddle is given
char* contents;   // where the bytes are, at the same offsets
size_t used;      // Paddle pools its blocks, so none is ever taken back

char* Reserve(int protection) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  return static_cast<char*>(mmap(nullptr, kCapacity, protection, flags, -1, 0));
}

char* Behind(const void* address) {
  return contents + (static_cast<const char*>(address) - forbidden);
}

C_Status Allocate(C_Device, void** address, size_t size) {
  if (size > kCapacity - used) return C_FAILED;
  *address = forbidden + used;
  used += (size + kAlignment - 1) / kAlignment * kAlignment;
  return C_SUCCESS;
}

// Each end is translated only if it is said to be on the device, so a wrong direction crashes too.
template <bool kFromDevice, bool kToDevice>
C_Status Copy(C_Device, void* target, const void* source, size_t size) {
  std::memmove(kToDevice ? Behind(target) : target, kFromDevice ? Behind(source) : source, size);
  return C_SUCCESS;
}

template <typename... Arguments>
C_Status Nothing(Arguments...) {
  return C_SUCCESS;
}

template <size_t kValue>
C_Status Give(size_t* result) {
  *result = kValue;
  return C_SUCCESS;
}

}  // namespace

void InitPlugin(CustomRuntimeParams* params) {
  PADDLE_CUSTOM_RUNTIME_CHECK_VERSION(params);
  static char name[] = "opaque", version[] = "0";
  params->device_type = name;
  params->sub_device_type = version;
  forbidden = Reserve(PROT_NONE);
  contents = Reserve(PROT_READ | PROT_WRITE);

  C_DeviceInterface& device = *params->interface = {};
  device.get_device_count = Give<1>;
  device.get_device_list = Give<0>;
  device.device_min_chunk_size = [](C_Device, size_t* size) { return Give<kAlignment>(size); };
  device.device_memory_stats = [](C_Device, size_t* total, size_t* available) {
    *total = kCapacity;
    *available = kCapacity - used;
    return C_SUCCESS;
  };
  device.get_device = [](C_Device current) {
    current->id = 0;
    return C_SUCCESS;
  };
  device.device_memory_allocate = Allocate;
  device.memory_copy_h2d = Copy<false, true>;
  device.memory_copy_d2h = Copy<true, false>;
  device.memory_copy_d2d = Copy<true, true>;

  // All work is done by the time that a call returns.
  device.device_memory_deallocate = Nothing;
  device.set_device = device.synchronize_device = Nothing;
  device.create_stream = Nothing;
  device.destroy_stream = device.synchronize_stream = Nothing;
  device.create_event = Nothing;
  device.destroy_event = device.synchronize_event = Nothing;
  device.record_event = device.stream_wait_event = Nothing;
}
