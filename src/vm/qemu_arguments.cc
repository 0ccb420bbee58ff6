#include "vm/qemu_arguments.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/units.h"
#include "trunk/interface.h"

namespace dsec::vm {
namespace {

using fmt::format;

class Arguments {
 public:
  explicit Arguments(const std::string& program) : words{program} {}
  void add(const char* flag) { words.emplace_back(flag); }
  void add(const char* flag, std::string value) { words.insert(words.end(), {flag, std::move(value)}); }

  // A set is named after its one descriptor, and lets QEMU use that without opening the file again.
  std::string file(int fd) {
    add("-add-fd", format("fd={0},set={0}", fd));
    const int flags = ::fcntl(fd, F_GETFL);
    return format(
        "file.driver=file,file.filename=/dev/fdset/{},file.locking=off,cache.no-flush=on,read-only={},"
        "cache.direct={}",
        fd, (flags & O_ACCMODE) == O_RDONLY ? "on" : "off", (flags & O_DIRECT) != 0 ? "on" : "off");
  }

  std::vector<std::string> words;
};

std::string kernel_options(const Plan& plan) {
  return std::string(
             "DSEC_GUEST=1 console=ttyS0 quiet panic=-1 reboot=t audit=0 cryptomgr.notests no_timer_check "
             "rcupdate.rcu_expedited=1 "
             // A guest stands still whenever the host is busy, and would take that for a fault.
             "nowatchdog rcupdate.rcu_cpu_stall_suppress=1 tsc=reliable "
             // These keep it from touching memory that it has no use for, and let it report small free runs.
             "swiotlb=noforce init_on_alloc=0 transparent_hugepage=madvise "
             "page_reporting.page_reporting_order=4") +
         (plan.uses_kvm ? "" : " mitigations=off");  // An emulated processor doesn't speculate.
}

void add_machine(Arguments& qemu, const Plan& plan, const Attachments& attached) {
  for (const char* flag : {"-nodefaults", "-no-user-config", "-no-reboot", "-S"}) qemu.add(flag);
  qemu.add("-display", "none");
  qemu.add("-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
  qemu.add("-machine", attached.machine +
                           ",memory-backend=ram,usb=off,vmport=off,smm=off,mem-merge=off,dump-guest-core=off,"
                           "suppress-vmdesc=on");
  qemu.add("-global", "migration.send-configuration=off");  // A state of devices alone has none.
  qemu.add("-global", "apic.vapic=off");
  qemu.add("-bios", "qboot.rom");
  // With a thread for each processor, QEMU before 8.1 can miss a kernel's patches to its own code, which then
  // panics.
  qemu.add("-accel", plan.uses_kvm ? "kvm" : "tcg,thread=single,tb-size=64");
  // Emulation copies a string byte by byte, so the guest must not think that fast.
  qemu.add("-cpu", plan.uses_kvm ? "host" : "max,la57=off,erms=off,fsrm=off");
  qemu.add("-smp", std::to_string(plan.cores));
  qemu.add("-m",
           format("{}M,maxmem={}M", plan.ram_bytes / kMiB, (plan.ram_bytes + plan.window_bytes) / kMiB));
  qemu.add("-object", format("memory-backend-file,id=ram,size={},mem-path={},share=off", plan.ram_bytes,
                             path_of_fd(attached.memory)));
  if (attached.incoming >= 0) return qemu.add("-incoming", format("fd:{}", attached.incoming));
  qemu.add("-kernel", path_of_fd(attached.kernel));
  qemu.add("-initrd", path_of_fd(attached.initramfs));
  qemu.add("-append", kernel_options(plan));
}

// QEMU is told each file's backing, so it follows no name that it finds in one.
void add_disk(Arguments& qemu, const std::string& name, const std::vector<int>& layers) {
  for (size_t index = 0; index < layers.size(); ++index) {
    const std::string kind =
        index == 0 ? "driver=raw" : format("driver=qcow2,backing={}.{}", name, index - 1);
    qemu.add("-blockdev",
             format("node-name={}.{},{},discard=unmap,{}", name, index, kind, qemu.file(layers[index])));
  }
  qemu.add("-device", format("virtio-blk-pci,drive={}.{},num-queues=1,werror=stop,rerror=stop", name,
                             layers.size() - 1));
}

void add_window(Arguments& qemu, const Plan& plan, const Attachments& attached) {
  if (plan.boot.has_dax) {
    qemu.add("-object", format("memory-backend-file,id=window,size={},mem-path={},share=off,readonly=on",
                               plan.window_bytes, path_of_fd(attached.window)));
    return qemu.add("-device", "virtio-pmem-pci,memdev=window");
  }
  for (const int file : attached.window_files) qemu.file(file);
  qemu.add("-blockdev", "node-name=window,driver=vmdk," + qemu.file(attached.window));
  qemu.add("-device", "virtio-blk-pci,drive=window,num-queues=1,rerror=stop");
}

}  // namespace

std::vector<std::string> qemu_arguments(const Plan& plan, const Attachments& attached) {
  Arguments qemu(plan.qemu);
  add_machine(qemu, plan, attached);
  for (const auto& [name, fd] :
       {std::pair("monitor", attached.monitor), {"line", attached.line}, {"console", attached.console}})
    qemu.add("-chardev", format("socket,id={},fd={}", name, fd));
  qemu.add("-mon", "chardev=monitor,mode=control");
  qemu.add("-device", "isa-serial,chardev=console");
  qemu.add("-device", "virtio-serial-pci,max_ports=2");
  qemu.add("-device", "virtserialport,chardev=line,nr=1");
  qemu.add("-netdev", format("tap,id=link,fd={}", attached.tap));
  qemu.add("-device", format("virtio-net-pci,netdev=link,romfile=,mac={:02x},host_mtu={}",
                             fmt::join(trunk::kTapHardware, ":"), trunk::kTapMtu));
  qemu.add("-device", format("virtio-balloon-pci,free-page-reporting={}",
                             plan.boot.reclaim_after_us > 0 ? "on" : "off"));
  for (size_t index = 0; index < kDisks.size(); ++index) add_disk(qemu, kDisks[index], attached.disks[index]);
  add_window(qemu, plan, attached);
  return qemu.words;
}

std::string describe_window(const Plan& plan, const std::vector<int>& files, int zeros) {
  constexpr uint64_t kSector = 512;
  std::string text =
      "# Disk DescriptorFile\nversion=1\nCID=00000001\nparentCID=ffffffff\ncreateType=\"monolithicFlat\"\n";
  uint64_t end = 0;
  const auto extend = [&](uint64_t to, int file) {
    if (to > end)
      text += format("RW {} FLAT \"/dev/fdset/{}\" 0\n", (to - std::exchange(end, to)) / kSector, file);
  };
  for (size_t index = 0; index < files.size(); ++index) {
    extend(plan.pieces[index].offset, zeros);
    extend(plan.pieces[index].offset + plan.pieces[index].bytes, files[index]);
  }
  extend(plan.window_bytes, zeros);
  return text;
}

}  // namespace dsec::vm
