// What the doctor says of GPUs, and of the way from a NIC to them.
#include "pipeline/base/core/limits.h"
#include "tests/unit/doctor_rig.h"

namespace framewire {
namespace {

/// Source validation, request and completion redirect, and upstream forwarding: what Linux sets for an IOMMU.
constexpr char kAcsIsolating = 0x1d;

TEST_F(DoctorRig, AGpuIsSeenOnTheBusWhenCudaHasNone) {
  facts.gpus.clear();
  facts.census = {0, "this framewire was built without CUDA", "install the CUDA toolkit"};
  EXPECT_TRUE(says(Grade::warning, "gpu", "built without CUDA", "CUDA toolkit"));
  remove("proc/driver");
  link(pci(kGpu, "driver"), "sys/bus/pci/drivers/nouveau");
  EXPECT_TRUE(says(Grade::warning, "gpu", "the nouveau driver has it", "keep nouveau from"));
  remove(pci(kGpu, "driver"));
  EXPECT_TRUE(
      says(Grade::warning, "gpu", "0000:1a:00.0: an NVIDIA GPU is on the PCI bus, but no driver", "install"));
  EXPECT_TRUE(says(Grade::ok, "pcie_path", "mlx5_0 to 0000:1a:00.0"));
  EXPECT_THAT(topics(Grade::warning), testing::ElementsAre("gpu"));
}

TEST_F(DoctorRig, GpusThatCudaHidesOrCannotOpen) {
  add_pci("pci0000:16/0000:16:04.0/0000:20:00.1", "0x10de", "0x040300", 0);  // a GPU's audio function
  add_gpu("pci0000:16/0000:16:04.0/0000:20:00.0");
  EXPECT_TRUE(says(Grade::warning, "gpu", "GPUs at 0000:20:00.0", "CUDA_VISIBLE_DEVICES"));
  facts.gpus.push_back({.error = "the GPU is in exclusive mode"});
  EXPECT_TRUE(says(Grade::warning, "gpu", "cuda:1: the GPU is in exclusive mode", "nvidia-smi"));
  EXPECT_THAT(topics(Grade::warning), testing::ElementsAre("gpu"));
}

TEST_F(DoctorRig, A545Driver) {
  set_driver("Open Kernel Module for x86_64  545.29.06");
  EXPECT_TRUE(says(Grade::warning, "driver_version", "545.29.06: the 545 series", "550 or later"));
}

TEST_F(DoctorRig, ProprietaryModulesNeedPeermem) {
  set_driver("x86_64 Kernel Module  535.183.01");
  facts.gpus[0].properties.dmabuf = false;
  EXPECT_TRUE(says(Grade::warning, "driver_module", "proprietary", "open kernel modules"));
  EXPECT_TRUE(says(Grade::warning, "dmabuf_gpu", "but no dma-buf", "open kernel modules"));
  EXPECT_TRUE(says(Grade::warning, "peermem", "staged", "modprobe nvidia-peermem"));
  write("sys/module/nvidia_peermem/refcnt", "0");
  EXPECT_TRUE(says(Grade::ok, "peermem", "loaded, and tried"));
  remove("proc/driver");
  write("sys/module/nvidia/taint", "POE");
  EXPECT_TRUE(says(Grade::warning, "driver_module", "proprietary", "open kernel modules"));
}

TEST_F(DoctorRig, NoRouteToGpuMemoryIsNeverAFailure) {
  facts.gpus[0].properties.gpudirect_rdma = facts.gpus[0].properties.dmabuf = facts.nics[0].dmabuf = false;
  write("proc/sys/kernel/osrelease", "5.4.0-150-generic");
  EXPECT_TRUE(says(Grade::warning, "dmabuf_gpu", "neither GPUDirect RDMA nor dma-buf", "gpudirect: off"));
  EXPECT_TRUE(says(Grade::warning, "dmabuf_kernel", "5.4.0-150-generic is too old", "5.12"));
  EXPECT_TRUE(says(Grade::warning, "dmabuf_nic", "does not register", "rdma-core"));
  EXPECT_THAT(topics(Grade::failure), testing::IsEmpty());
  write("proc/sys/kernel/osrelease", "5.12.0");
  EXPECT_TRUE(says(Grade::ok, "dmabuf_kernel", "recent enough"));
}

TEST_F(DoctorRig, TheNicsAnswerOutranksAnOldKernelVersion) {
  write("proc/sys/kernel/osrelease", "4.18.0-553.el8_10.x86_64");
  EXPECT_TRUE(says(Grade::ok, "dmabuf_kernel", "4.18.0"));
}

TEST_F(DoctorRig, ASmallBar1) {
  set_bar1(kGpu, 256 * kMiB);
  EXPECT_TRUE(says(Grade::warning, "bar1", "256 MiB, through which a NIC can reach 6 slots of 32 MiB",
                   "Resizable BAR"));
}

TEST_F(DoctorRig, ASlowLinkIsExcusedOnlyForAnIdleGpu) {
  set_link(kGpu, "current", "2.5 GT/s PCIe", 16);
  set_link(kNic, "current", "8.0 GT/s PCIe", 16);
  EXPECT_TRUE(says(Grade::ok, "pcie_link", "an idle GPU lowers its speed"));
  EXPECT_TRUE(
      says(Grade::warning, "pcie_link", "mlx5_0: 8 GT/s x16, and the card can do 16 GT/s x16", "reseat"));
  set_link(kGpu, "current", "2.5 GT/s PCIe", 4);
  EXPECT_TRUE(says(Grade::warning, "pcie_link", "cuda:0: 2.5 GT/s x4", "lanes"));
  set_link(kGpuSlot, "max", "8.0 GT/s PCIe", 4);
  EXPECT_TRUE(says(Grade::warning, "pcie_link", "its slot only 8 GT/s x4", "a slot with 16 GT/s x16"));
  set_link(kNic, "current", "Unknown", 0);
  EXPECT_TRUE(says(Grade::unknown, "pcie_link", "virtual device", "lspci"));
}

TEST_F(DoctorRig, AGpuUnderAnotherRootPortBringsBothPortsIntoThePath) {
  add_bridge("pci0000:16/0000:16:04.0");
  add_gpu("pci0000:16/0000:16:04.0/0000:1a:00.0");
  EXPECT_TRUE(says(Grade::ok, "pcie_path", "same root complex"));
  set_acs(kRootPort, kAcsIsolating);
  set_acs("0000:16:04.0", kAcsIsolating);
  EXPECT_TRUE(says(Grade::warning, "acs", "at 0000:16:02.0, 0000:16:04.0;", "setpci"));
}

TEST_F(DoctorRig, AGpuOnAnotherNodeOrSocket) {
  add_bridge("pci0000:96/0000:96:02.0");
  add_gpu("pci0000:96/0000:96:02.0/0000:1a:00.0", 1);
  add_numa_node(1, 0);
  EXPECT_TRUE(says(Grade::warning, "pcie_path", "different root complexes", "move the cards"));
  add_numa_node(1, 1);
  EXPECT_TRUE(says(Grade::warning, "pcie_path", "across CPU sockets", "gpudirect: off"));
  EXPECT_TRUE(says(Grade::warning, "numa", "cuda:0: on node 1, which has no RDMA NIC", "node 1"));

  add_nic("pci0000:96/0000:96:04.0/0000:98:00.0", "mlx5_1", "eth3", 1);
  EXPECT_TRUE(says(Grade::warning, "pcie_path", "mlx5_0 to cuda:0", "use the address of mlx5_1"));
  EXPECT_TRUE(says(Grade::ok, "numa", "cuda:0: on node 1"));
  write(pci(kGpu, "numa_node"), "-1");
  EXPECT_TRUE(says(Grade::unknown, "numa", "does not say", "firmware"));
}

TEST_F(DoctorRig, AcsCountsOnlyWhereItRedirectsOnThePath) {
  set_acs(kRootPort, kAcsIsolating);
  set_acs(kNicSlot, 0x01);
  EXPECT_TRUE(says(Grade::ok, "acs", "no bridge"));
  set_acs(kGpuSlot, kAcsIsolating);
  EXPECT_TRUE(says(Grade::warning, "acs",
                   "at 0000:18:04.0; reads of GPU memory can fail with a local protection",
                   "setpci -s 0000:18:04.0"));
}

TEST_F(DoctorRig, AcsBetweenTwoGpusCountsWithoutANic) {
  remove("sys/class/infiniband");
  facts.nics.clear();
  EXPECT_THAT(topics(), testing::Not(testing::Contains("acs")));
  add_gpu("pci0000:16/0000:16:04.0/0000:20:00.0");
  facts.gpus.push_back({{.pci_address = "0000:20:00.0"}});
  set_acs(kRootPort, kAcsIsolating);
  EXPECT_TRUE(says(Grade::warning, "acs", kRootPort, "setpci"));
}

TEST_F(DoctorRig, AcsIsUnknownWithoutRootOrWithABrokenList) {
  write_bytes(pci(kGpuSlot, "config"), std::string(64, '\0'));
  EXPECT_TRUE(
      says(Grade::unknown, "acs", "0000:18:04.0 cannot be read; that needs root", "sudo framewire doctor"));
  std::string looping(4096, '\0');
  looping.replace(0x100, 4, {'\x01', '\x00', '\x01', '\x10'});
  write_bytes(pci(kGpuSlot, "config"), looping);
  EXPECT_TRUE(says(Grade::unknown, "acs", "cannot be read", "lspci"));
  write_bytes(pci(kGpuSlot, "config"), std::string(4096, '\0'));
  EXPECT_TRUE(says(Grade::ok, "acs", "no bridge"));
}

TEST_F(DoctorRig, AVirtualMachineIsNeverToldToTurnAcsOff) {
  write("proc/cpuinfo", "processor\t: 0\nflags\t\t: fpu vme hypervisor lahf_lm");
  EXPECT_TRUE(says(Grade::unknown, "acs", "virtual machine", "must keep ACS on"));
  set_acs(kNicSlot, kAcsIsolating);
  EXPECT_TRUE(says(Grade::warning, "acs", "redirects", "must keep ACS on"));
  add_gpu("pci0000:00/0000:1a:00.0");
  EXPECT_TRUE(says(Grade::unknown, "pcie_path", "virtual machine", "physical host"));
}

TEST_F(DoctorRig, TheIommuIsOffPassThroughOrTranslating) {
  EXPECT_TRUE(says(Grade::ok, "iommu", "off for mlx5_0, cuda:0"));
  set_iommu(kNic, 7, "DMA-FQ");
  set_iommu(kGpu, 8, "identity");
  EXPECT_TRUE(says(Grade::warning, "iommu", "translating for mlx5_0,", "iommu=pt"));
  EXPECT_TRUE(says(Grade::ok, "iommu", "pass-through for cuda:0"));
  remove(pci(kNic, "iommu_group/type"));
  EXPECT_TRUE(says(Grade::unknown, "iommu", "mode for mlx5_0", "dmesg"));
  write("proc/cmdline", "ro intel_iommu=on iommu=pt");
  EXPECT_TRUE(says(Grade::ok, "iommu", "pass-through for mlx5_0, cuda:0"));
}

}  // namespace
}  // namespace framewire
