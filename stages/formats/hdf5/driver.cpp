#include "stages/formats/hdf5/driver.h"

#include <fcntl.h>

#include "stages/formats/scratch_pool.h"

namespace framewire::hdf5 {
namespace {

struct Driver {
  hid_t id = H5I_INVALID_HID;
  decltype(H5FD_class_t::read) usual_read = nullptr;
  /// A read of just these bytes is not done, and its address is kept.
  std::span<std::byte> decoy;
  std::optional<std::uint64_t> address;
};

Driver& own_driver() {
  static Driver driver;
  return driver;
}

herr_t read_unless_decoy(H5FD_t* file, H5FD_mem_t kind, hid_t transfer, haddr_t address, std::size_t size,
                         void* to) {
  Driver& driver = own_driver();
  if (to != driver.decoy.data() || size != driver.decoy.size())
    return driver.usual_read(file, kind, transfer, address, size, to);
  driver.address = address;
  return 0;
}

void register_driver(Driver& driver) {
  const Id access = owned(H5Pcreate(H5P_FILE_ACCESS));
  checked(H5Pset_fapl_sec2(access.get()));
  // Only an open file leads to its driver's functions, and any will do.
  H5FD_t* any = H5FDopen("/dev/null", H5F_ACC_RDONLY, access.get(), HADDR_UNDEF);
  if (any == nullptr) throw_last_error();
  H5FD_class_t functions = *any->cls;
  checked(H5FDclose(any));
  functions.name = "framewire";
  functions.terminate = nullptr;
#if H5_VERSION_GE(1, 13, 0)
  // The first of the numbers that are set aside for drivers with none of their own.
  functions.value = H5_VFD_RESERVED;
#endif
  driver.usual_read = std::exchange(functions.read, read_unless_decoy);
  driver.id = checked(H5FDregister(&functions));
}

}  // namespace

void use_own_driver(hid_t file_access) {
  Driver& driver = own_driver();
  if (driver.id < 0) register_driver(driver);
  checked(H5Pset_driver(file_access, driver.id, nullptr));
}

InputFile input_file_of(hid_t object) {
  const Id file = owned(H5Iget_file_id(object));
  void* handle = nullptr;
  checked(H5Fget_vfd_handle(file.get(), H5P_DEFAULT, &handle));
  return {file_of(object), UniqueFd(::fcntl(*static_cast<int*>(handle), F_DUPFD_CLOEXEC, 0))};
}

std::optional<ChunkPlace> find_chunk(hid_t dataset, std::span<const hsize_t> corner, std::size_t most) {
  hsize_t length = 0;
  if (H5Dget_chunk_storage_size(dataset, corner.data(), &length) < 0 || length == 0 || length > most)
    return std::nullopt;
  // Real memory, in case a library should read in some other way. Untouched, it takes none.
  static const ScratchPool decoys;
  const ScratchPool::Loan room = decoys.borrow(length);
  Driver& driver = own_driver();
  driver.decoy = room.bytes;
  driver.address.reset();
  std::uint32_t skipped_filters = 0;
#if H5_VERSION_GE(2, 0, 0)
  std::size_t room_bytes = length;
  const herr_t result =
      H5Dread_chunk2(dataset, H5P_DEFAULT, corner.data(), &skipped_filters, room.bytes.data(), &room_bytes);
#else
  const herr_t result =
      H5Dread_chunk(dataset, H5P_DEFAULT, corner.data(), &skipped_filters, room.bytes.data());
#endif
  driver.decoy = {};
  if (result < 0 || !driver.address) return std::nullopt;
  return ChunkPlace{{*driver.address, length}, skipped_filters};
}

}  // namespace framewire::hdf5
