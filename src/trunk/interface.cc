#include "trunk/interface.h"

#include <net/if.h>
#include <net/if_arp.h>
#include <net/route.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <bit>

#include "base/error.h"

namespace dsec::trunk {
namespace {

sockaddr place_of(uint32_t address) {
  return std::bit_cast<sockaddr>(sockaddr_in{.sin_family = AF_INET, .sin_addr = {htonl(address)}});
}

sockaddr place_of(const Hardware& hardware) {
  sockaddr place{.sa_family = ARPHRD_ETHER};
  std::ranges::copy(hardware, place.sa_data);
  return place;
}

ifreq request_for(const std::string& name) {
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  return request;
}

}  // namespace

Interface::Interface(std::string name)
    : name_(std::move(name)),
      socket_(check(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket")) {}

uint32_t Interface::address() const {
  ifreq request = request_for(name_);
  if (::ioctl(socket_.get(), SIOCGIFADDR, &request) < 0) return 0;
  return ntohl(std::bit_cast<sockaddr_in>(request.ifr_addr).sin_addr.s_addr);
}

Hardware Interface::hardware() const {
  ifreq request = request_for(name_);
  check(::ioctl(socket_.get(), SIOCGIFHWADDR, &request), "look at " + name_);
  Hardware hardware{};
  std::copy_n(request.ifr_hwaddr.sa_data, hardware.size(), hardware.begin());
  return hardware;
}

void Interface::set_address(uint32_t address) const {
  ifreq request = request_for(name_);
  request.ifr_addr = place_of(address);
  check(::ioctl(socket_.get(), SIOCSIFADDR, &request), "set the address of " + name_);
  request.ifr_netmask = place_of(UINT32_MAX);
  if (address != 0) check(::ioctl(socket_.get(), SIOCSIFNETMASK, &request), "set the mask of " + name_);
}

void Interface::set_hardware(const Hardware& hardware) const {
  ifreq request = request_for(name_);
  request.ifr_hwaddr = place_of(hardware);
  check(::ioctl(socket_.get(), SIOCSIFHWADDR, &request), "set the hardware address of " + name_);
}

void Interface::raise() const {
  ifreq request = request_for(name_);
  request.ifr_mtu = kTapMtu;
  check(::ioctl(socket_.get(), SIOCSIFMTU, &request), "set the MTU of " + name_);
  request.ifr_flags = IFF_UP | IFF_NOARP;
  check(::ioctl(socket_.get(), SIOCSIFFLAGS, &request), "bring " + name_ + " up");
}

void Interface::raise_as_ethernet() const {
  ifreq request = request_for(name_);
  request.ifr_flags = IFF_UP;
  check(::ioctl(socket_.get(), SIOCSIFFLAGS, &request), "bring " + name_ + " up");
}

void Interface::add_route(uint32_t destination, uint32_t mask, uint32_t gateway) const {
  std::string name = name_;
  rtentry route{.rt_dst = place_of(destination),
                .rt_gateway = place_of(gateway),
                .rt_genmask = place_of(mask),
                .rt_flags = static_cast<unsigned short>(RTF_UP | (gateway != 0 ? RTF_GATEWAY : 0)),
                .rt_dev = name.data()};
  if (::ioctl(socket_.get(), SIOCADDRT, &route) < 0 && errno != EEXIST) throw system_error("add a route");
}

// The host's one table of neighbours holds 1,024 by default, and only permanent ones don't count.
void Interface::add_neighbour(uint32_t address, const Hardware& hardware) const {
  add_route(address, UINT32_MAX, 0);
  arpreq entry{.arp_pa = place_of(address), .arp_ha = place_of(hardware), .arp_flags = ATF_COM | ATF_PERM};
  name_.copy(entry.arp_dev, sizeof entry.arp_dev - 1);
  check(::ioctl(socket_.get(), SIOCSARP, &entry), "add a neighbour");
}

void Interface::add_default_route(uint32_t neighbour) const {
  add_neighbour(neighbour);
  add_route(0, 0, neighbour);
}

}  // namespace dsec::trunk
