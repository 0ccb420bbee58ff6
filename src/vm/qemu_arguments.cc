#include "vm/qemu_arguments.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/units.h"
#include "vm/link.h"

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

void add_core(Arguments& qemu, const Plan& plan, const Attachments& attached) {
  for (const char* flag : {"-nodefaults", "-no-user-config", "-S"}) qemu.add(flag);
  const std::string& render_node = plan.computer.render_node;
  qemu.add("-display", render_node.empty() ? "none" : "egl-headless,rendernode=" + render_node);
  // Mesa sets the priority of its threads.
  qemu.add("-sandbox", format("on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol={}",
                              render_node.empty() ? "deny" : "allow"));
  qemu.add("-machine",
           format("{},memory-backend=ram,usb=off,vmport=off,smm=off,mem-merge=off,dump-guest-core=off,"
                  "suppress-vmdesc=on",
                  !attached.machine.empty() ? attached.machine
                  : plan.is_full()          ? "q35"
                                            : "pc"));
  qemu.add("-global", "apic.vapic=off");
  // With a thread for each processor, QEMU before 8.1 can miss a kernel's patches to its own code, which then
  // panics.
  qemu.add("-accel",
           plan.uses_kvm ? "kvm" : format("tcg,thread=single,tb-size={}", plan.is_full() ? 256 : 64));
  // Emulation copies a string byte by byte, so the guest must not think that fast.
  qemu.add("-cpu", !plan.computer.processor.empty() ? plan.computer.processor
                   : plan.uses_kvm                  ? "host"
                                                    : "max,la57=off,erms=off,fsrm=off");
  qemu.add("-smp", plan.is_full() ? format("{0},cores={0}", plan.cores) : std::to_string(plan.cores));
  qemu.add("-m",
           format("{}M,maxmem={}M", plan.ram_bytes / kMiB, (plan.ram_bytes + plan.window_bytes) / kMiB));
  // The mapper keeps it private either way. See vm/migration.h.
  qemu.add("-object", format("memory-backend-file,id=ram,size={},mem-path={},share={}", plan.ram_bytes,
                             path_of_fd(attached.memory), plan.is_full() ? "on" : "off"));
  for (const auto& [name, fd] :
       {std::pair("monitor", attached.monitor), {"line", attached.line}, {"console", attached.console}})
    qemu.add("-chardev", format("socket,id={},fd={}", name, fd));
  qemu.add("-mon", "chardev=monitor,mode=control");
  qemu.add("-device", "isa-serial,chardev=console");
  qemu.add("-device", "virtio-serial-pci,max_ports=2");
  qemu.add("-netdev", format("tap,id=link,fd={}", attached.tap));
}

// QEMU is told each file's backing, so it follows no name that it finds in one. Returns the top one's name.
std::string add_chain(Arguments& qemu, const std::string& name, std::span<const int> files, size_t first,
                      std::string below) {
  for (const int file : files) {
    std::string node = format("{}.{}", name, first++);
    qemu.add("-blockdev", format("node-name={},driver=qcow2,{}discard=unmap,{}", node,
                                 below.empty() ? "" : "backing=" + below + ",", qemu.file(file)));
    below = std::move(node);
  }
  return below;
}

void add_blank_disk(Arguments& qemu, const std::string& name, std::span<const int> layers) {
  qemu.add("-blockdev", format("node-name={}.0,driver=raw,discard=unmap,{}", name, qemu.file(layers[0])));
  qemu.add("-device", format("virtio-blk-pci,drive={},num-queues=1,werror=stop,rerror=stop",
                             add_chain(qemu, name, layers.subspan(1), 1, name + ".0")));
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

void add_micro_vm(Arguments& qemu, const Plan& plan, const Attachments& attached) {
  qemu.add("-no-reboot");
  qemu.add("-global", "migration.send-configuration=off");  // A state of devices alone has none.
  qemu.add("-bios", "qboot.rom");
  qemu.add("-device", "virtserialport,chardev=line,nr=1");
  qemu.add("-device", format("virtio-net-pci,netdev=link,romfile=,mac={:02x},host_mtu={}",
                             fmt::join(trunk::kTapHardware, ":"), trunk::kTapMtu));
  qemu.add("-device", format("virtio-balloon-pci,free-page-reporting={}",
                             plan.boot.reclaim_after_us > 0 ? "on" : "off"));
  for (size_t index = 0; index < kDisks.size(); ++index)
    add_blank_disk(qemu, kDisks[index], attached.disks[index]);
  add_window(qemu, plan, attached);
  if (attached.incoming >= 0) return qemu.add("-incoming", format("fd:{}", attached.incoming));
  qemu.add("-kernel", path_of_fd(attached.kernel));
  qemu.add("-initrd", path_of_fd(attached.initramfs));
  qemu.add("-append", kernel_options(plan));
}

void add_firmware(Arguments& qemu, const Computer& computer, const Attachments& attached) {
  qemu.add("-boot", "strict=on,reboot-timeout=-1");
  qemu.add("-chardev", format("socket,id=firmware,fd={}", attached.firmwares_console));
  qemu.add("-device", "isa-debugcon,iobase=0x402,chardev=firmware");
  if (computer.uefi_code.empty()) return;
  qemu.add("-blockdev", "node-name=code,driver=file,read-only=on,locking=off,filename=" + computer.uefi_code);
  qemu.add("-blockdev", "node-name=variables,driver=raw," + qemu.file(attached.uefi_variables));
  qemu.add("-machine", "pflash0=code,pflash1=variables");
  for (const char* version : {"4", "6"})
    qemu.add("-fw_cfg", format("name=opt/org.tianocore/IPv{}PXESupport,string=n", version));
}

void add_images_disk(Arguments& qemu, const Computer& computer, const Attachments& attached) {
  const std::span<const int> files = attached.images_disks;
  const std::string name = kDisks[0];
  // The last of them has the raw file's place.
  const std::string below = add_chain(qemu, "image", files.first(files.size() - 1), 0, "");
  add_chain(qemu, name, files.last(1), 0, below);
  const std::string top = add_chain(qemu, name, std::span(attached.disks[0]).subspan(1), 1, name + ".0");
  qemu.add("-device", format("{},drive={},bootindex=0,werror=stop,rerror=stop",
                             computer.has_sata ? "ide-hd,bus=ide.0" : "virtio-blk-pci,num-queues=1", top));
}

// Snapshots in images rely on these devices, in this order.
void add_full_vm(Arguments& qemu, const Computer& computer, const Attachments& attached) {
  qemu.add("-no-shutdown");  // Its last screen may be wanted.
  for (const char* state : {"s3", "s4"}) qemu.add("-global", format("ICH9-LPC.disable_{}=1", state));
  add_firmware(qemu, computer, attached);
  qemu.add("-device", format("virtserialport,chardev=line,nr=1,id=port,name={}", trunk::kPortName));
  const char* const display = computer.has_vga               ? "VGA,vgamem_mb=64"
                              : computer.render_node.empty() ? "virtio-vga"
                                                             : "virtio-vga-gl";
  qemu.add("-device", format("{},xres={},yres={}", display, computer.screen_width, computer.screen_height));
  qemu.add("-device",
           format("{},netdev=link,romfile=,mac={:02x}", computer.has_e1000 ? "e1000" : "virtio-net-pci",
                  fmt::join(kGuestsHardware, ":")));
  add_images_disk(qemu, computer, attached);
  qemu.add("-device", "qemu-xhci,p2=1,p3=1");
  qemu.add("-device", "usb-tablet,port=1");
  qemu.add("-device",
           "vmgenid");  // It changes at each restore, and the guest then seeds its randomness afresh.
  // A page that was given back may return as the snapshot had it. A kernel that needs zeros then reports
  // none.
  if (!computer.has_sata) qemu.add("-device", "virtio-balloon-pci,free-page-reporting=on,page-poison=off");
  if (attached.is_restored) qemu.add("-incoming", "defer");
}

}  // namespace

std::vector<std::string> qemu_arguments(const Plan& plan, const Attachments& attached) {
  Arguments qemu(plan.qemu);
  add_core(qemu, plan, attached);
  plan.is_full() ? add_full_vm(qemu, plan.computer, attached) : add_micro_vm(qemu, plan, attached);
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
