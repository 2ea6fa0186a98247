// The doctor's answer as a whole, its output, and what it says of RDMA devices.
#include <nlohmann/json.hpp>

#include "apps/hardware/rdma_devices.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"
#include "tests/unit/doctor_rig.h"

namespace framewire {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(DoctorOutput, WrapsToATerminalAndKeepsControlCharactersOut) {
  std::string unbroken = "x";
  for (int i = 0; i < 100; ++i) unbroken += "é";
  const std::string text = to_text(std::vector<Finding>{
      {"mtu", "eth\x1b[2J", Grade::warning, unbroken, join(std::vector<std::string>(40, "word"), " ")}});
  EXPECT_THAT(text, testing::StartsWith("warning  mtu            eth\\x1b[2J:"));
  EXPECT_THAT(text, HasSubstr("Remedy: word word"));
  for (const std::string& line : split(text, '\n')) {
    EXPECT_LE(line.size(), 100U);
    EXPECT_NO_THROW(nlohmann::json(line).dump()) << "a character was cut in two";
  }
}

TEST(DoctorOutput, JsonHasEveryField) {
  EXPECT_EQ(to_json(Finding{"acs", "", Grade::unknown, "why", "how"}).dump(),
            R"({"topic":"acs","subject":"","verdict":"unknown","detail":"why","remedy":"how"})");
}

TEST(DoctorOnThisHost, SpeaksOfNicsAndGpusWhateverItHas) {
  const HostFacts facts = gather_host_facts();
  EXPECT_EQ(std::ssize(facts.gpus), facts.census.count);
  const auto findings = inspect_host(SystemFiles(), facts);
  for (const char* topic : {"rdma_device", "gpu"}) {
    EXPECT_THAT(findings, testing::Contains(testing::Field(&Finding::topic, topic)));
  }
}

TEST_F(DoctorRig, AHealthyRigIsOkOnEveryTopic) {
  EXPECT_THAT(topics(), ElementsAre("rdma_device", "rdma_access", "port_state", "gid", "mtu", "locked_memory",
                                    "gpu", "gpu_kernel", "driver_version", "driver_module", "dmabuf_gpu",
                                    "dmabuf_kernel", "dmabuf_nic", "peermem", "bar1", "pcie_link",
                                    "pcie_link", "pcie_path", "acs", "iommu", "numa"));
  EXPECT_EQ(topics(Grade::ok), topics()) << to_text(inspect());
  EXPECT_TRUE(says(Grade::ok, "rdma_device", "mlx5_0: MT4125 at 0000:19:00.0, firmware 22.39.1002"));
  EXPECT_TRUE(says(Grade::ok, "port_state", "mlx5_0 port 1: active, RoCE, 100 Gb/sec"));
  EXPECT_TRUE(says(Grade::ok, "gid", "RoCE v2 with 192.0.2.2 on eth2"));
  EXPECT_TRUE(says(Grade::ok, "pcie_path", "mlx5_0 to cuda:0: under the same PCIe switch"));
}

TEST_F(DoctorRig, AHostWithNeitherNicNorGpuHearsWhatStillWorks) {
  remove("sys");
  remove("proc");
  facts = {.census = {0, "no NVIDIA driver is installed", "install a GPU and its driver"}};
  EXPECT_THAT(topics(), ElementsAre("rdma_device", "gpu"));
  EXPECT_TRUE(says(Grade::warning, "rdma_device", "tcp:// and shm:// work", "rdma link add"));
  EXPECT_TRUE(says(Grade::warning, "gpu", "steps run on the CPU", "install a GPU"));
  EXPECT_THAT(rdma_ip_addresses(files()), IsEmpty());
}

TEST_F(DoctorRig, AContainerWithoutSysGetsUnknowns) {
  remove("sys");
  remove("proc");
  EXPECT_THAT(topics(Grade::unknown),
              ElementsAre("rdma_device", "driver_version", "driver_module", "bar1", "pcie_link", "numa"));
  EXPECT_THAT(topics(Grade::failure), IsEmpty());
}

TEST_F(DoctorRig, OddFilesAreTakenInStride) {
  std::vector<std::filesystem::path> all;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(files().path(""))) {
    if (entry.is_regular_file()) all.push_back(entry.path());
  }
  for (const std::string& odd :
       {std::string(), std::string("-1"), std::string(5000, '\xff'), std::string(":\n\x1b")}) {
    for (const auto& file : all) {
      const std::string before = files().bytes(file).value_or("");
      write_bytes(file, odd);
      EXPECT_THAT(to_text(inspect()), testing::Not(HasSubstr("\x1b"))) << file;
      write_bytes(file, before);
    }
  }
}

TEST_F(DoctorRig, ANicWithoutItsRdmaDriver) {
  remove("sys/class/infiniband");
  facts.nics.clear();
  EXPECT_TRUE(says(Grade::warning, "rdma_device", "NIC at 0000:19:00.0", "modprobe mlx5_ib"));
  EXPECT_THAT(topics(Grade::failure), IsEmpty());
}

TEST_F(DoctorRig, SoftwareDevicesAreLabelledWhateverTheirNames) {
  add_rdma_device("sys/devices/virtual", "a", "eth0");
  write("sys/class/infiniband/a/parent", "eth0");
  add_nic("pci0000:00/0000:00:03.0", "b", "eth1");
  write("sys/class/infiniband/b/node_desc", "Software iWARP stack");
  write("sys/class/infiniband/b/node_type", "4: RNIC");
  EXPECT_TRUE(says(Grade::warning, "rdma_device", "a: Soft-RoCE, a software device", "NIC"));
  EXPECT_TRUE(says(Grade::warning, "rdma_device", "b: Soft-iWARP, a software device", "NIC"));
  EXPECT_EQ(std::ranges::count(topics(), "pcie_path"), 1);
}

TEST_F(DoctorRig, IwarpFailsUnlessAnotherPortServes) {
  write("sys/class/infiniband/mlx5_0/node_type", "4: RNIC");
  EXPECT_TRUE(says(Grade::failure, "port_state", "iWARP, which has no RDMA write with immediate", "RoCE"));
  EXPECT_EQ(std::ranges::count(topics(), "gid"), 0);
  add_nic("pci0000:16/0000:16:04.0", "mlx5_1", "eth3");
  EXPECT_TRUE(says(Grade::warning, "port_state", "mlx5_0 port 1: it is iWARP", "tcp://"));
}

TEST_F(DoctorRig, AGpuIsJudgedByItsKernel) {
  GpuFacts& gpu = facts.gpus[0];
  gpu.properties.compute_capability = 89;
  EXPECT_TRUE(
      says(Grade::ok, "gpu_kernel", "cuda:0: a test kernel gave the right result, from machine code"));
  gpu.kernel_error = "a test kernel gave a wrong result";
  EXPECT_TRUE(says(Grade::failure, "gpu_kernel", "8.9: a test kernel gave a wrong result", "Xid"));
  gpu.properties.runs_from_ptx = true;
  EXPECT_TRUE(says(Grade::failure, "gpu_kernel", "no step can run", "CMAKE_CUDA_ARCHITECTURES"));
  gpu.properties.compute_capability = 70;
  EXPECT_TRUE(says(Grade::failure, "gpu_kernel", "capability 7.0", "Turing"));
  gpu.kernel_error.clear();
  EXPECT_TRUE(says(Grade::warning, "gpu_kernel", "from PTX", "CMAKE_CUDA_ARCHITECTURES"));
}

TEST_F(DoctorRig, DeviceFilesThatCannotBeOpened) {
  facts.rdma_cm_error = "No such device";
  EXPECT_TRUE(says(Grade::failure, "rdma_access", "rdma_cm: No such device", "modprobe rdma_ucm"));
  facts.nics[0].error = "Permission denied";
  EXPECT_TRUE(says(Grade::failure, "rdma_access", "Permission denied", "--device /dev/infiniband"));
  EXPECT_TRUE(says(Grade::unknown, "dmabuf_nic", "cannot be opened", "rdma_access"));
  facts.nics.clear();
  EXPECT_TRUE(says(Grade::failure, "rdma_access", "libibverbs does not list it", "ibverbs-providers"));
}

TEST_F(DoctorRig, APortThatIsDownFailsOnlyIfNoOtherIsUp) {
  write(port("mlx5_0", "state"), "1: DOWN");
  write(port("mlx5_0", "phys_state"), "3: Disabled");
  EXPECT_TRUE(
      says(Grade::failure, "port_state", "DOWN, and its physical state Disabled", "ip link set eth2 up"));
  EXPECT_THAT(rdma_ip_addresses(files()), IsEmpty());
  add_nic("pci0000:16/0000:16:04.0", "mlx5_1", "eth3");
  EXPECT_TRUE(says(Grade::warning, "port_state", "mlx5_0 port 1: its state is DOWN", "cable"));
}

TEST_F(DoctorRig, GidsWithoutRoceV2OrWithoutAnAddress) {
  remove(port("mlx5_0", "gids/3"));
  EXPECT_TRUE(says(Grade::warning, "gid", "only RoCE v1 for 192.0.2.2", "RoCE v2"));
  remove(port("mlx5_0", "gids/2"));
  EXPECT_TRUE(says(Grade::failure, "gid", "no IP address", "ip address add ADDRESS/PREFIX dev eth2"));
}

TEST_F(DoctorRig, AddressesComeOnceEachWithIpv4AndHardwareFirst) {
  set_gid("mlx5_0", 1, "2001:0db8:0000:0000:0000:0000:0000:0002", "RoCE v2", "eth2");
  add_rdma_device("sys/devices/virtual", "a_rxe", "eth0");
  write("sys/class/infiniband/a_rxe/parent", "eth0");
  set_gid("a_rxe", 1, "0000:0000:0000:0000:0000:ffff:c000:0209", "RoCE v2", "eth0");
  EXPECT_THAT(rdma_ip_addresses(files()), ElementsAre("192.0.2.2", "192.0.2.9", "2001:db8::2"));
}

TEST_F(DoctorRig, InfiniBandGoesByItsIpoibInterface) {
  remove(port("mlx5_0", "gid_attrs"));
  remove(pci(kNic, "net"));
  write(port("mlx5_0", "link_layer"), "InfiniBand");
  EXPECT_TRUE(says(Grade::failure, "gid", "no IPoIB interface", "modprobe ib_ipoib"));

  write(pci(kNic, "net/ib0/dev_port"), "0");
  write(pci(kNic, "net/ib1/dev_port"), "1");
  write("proc/net/route",
        "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n"
        "ib0\t00000000\t010200C0\t0003\t0\t0\t0\t00000000\t0\t0\t0\n"
        "ib0\t000200C0\t00000000\t0001\t0\t0\t0\t80FFFFFF\t0\t0\t0\n"
        "ib1\t800200C0\t00000000\t0001\t0\t0\t0\t80FFFFFF\t0\t0\t0");
  write("proc/net/fib_trie",
        "Local:\n  +-- 192.0.2.0/24 2 0 2\n     |-- 192.0.2.7\n        /32 host LOCAL\n"
        "     |-- 192.0.2.127\n        /32 link BROADCAST\n     |-- 192.0.2.130\n        /32 host LOCAL");
  write("proc/net/if_inet6",
        "fe8000000000000002005efffe005301 03 40 20 80      ib0\n"
        "20010db8000000000000000000000007 03 40 00 80      ib0");
  EXPECT_THAT(rdma_ip_addresses(files()), ElementsAre("192.0.2.7", "2001:db8::7"));
  EXPECT_TRUE(says(Grade::ok, "gid", "InfiniBand with 192.0.2.7 on ib0"));
  EXPECT_TRUE(says(Grade::ok, "mtu", "4096"));
  facts.nics[0].active_mtu[1] = 2048;
  EXPECT_TRUE(says(Grade::warning, "mtu", "2048", "subnet manager"));

  write(port("mlx5_0", "state"), "2: INIT");
  EXPECT_TRUE(says(Grade::failure, "port_state", "INIT", "opensm"));
}

TEST_F(DoctorRig, TheMtuIsThatOfTheInterfaceWithTheAddress) {
  write("sys/class/net/eth2/mtu", "4096");
  EXPECT_TRUE(says(Grade::warning, "mtu", "packets of 2048 bytes", "ip link set eth2 mtu 9000"));
  set_gid("mlx5_0", 2, kIpv4Gid, "RoCE v2", "eth2.7");
  EXPECT_TRUE(says(Grade::unknown, "mtu", "cannot be read", "ip link"));
  write("sys/class/net/eth2.7/mtu", "1500");
  EXPECT_TRUE(
      says(Grade::warning, "mtu", "eth2.7 has MTU 1500, which gives RoCE packets of 1024 bytes", "switch"));
}

TEST_F(DoctorRig, TheLockedMemoryLimitIsCountedInSlots) {
  facts.locked_memory_limit = 8 * kMiB;
  EXPECT_TRUE(says(Grade::failure, "locked_memory", "8 MiB (ulimit -l 8192)", "ulimit -l unlimited"));
  EXPECT_TRUE(says(Grade::failure, "locked_memory", "more than 256 MiB", "LimitMEMLOCK=infinity"));
  facts.locked_memory_limit = 256 * kMiB;
  EXPECT_TRUE(says(Grade::warning, "locked_memory", "holds 7 slots", "ulimit"));
  facts.locked_memory_limit = kGiB;
  EXPECT_TRUE(says(Grade::ok, "locked_memory", "holds 31 slots"));
}

}  // namespace
}  // namespace framewire
