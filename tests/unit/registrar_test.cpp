// Every mr_mode, against a stand-in for a provider, since those at hand need only some.
#include "transport/fabric/registrar.hpp"

#include <gmock/gmock.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include <cstring>

namespace sidelane::test {
namespace {

using testing::ElementsAre;

constexpr std::uint64_t providers_key = 77;
constexpr std::string_view raw_key = "sixteen byte key";

class Registrations : public testing::Test {
 protected:
  Registrations() {
    current = this;
    object_ops_ = {sizeof object_ops_, close, bind, control};
    memory_ops_ = {sizeof memory_ops_, reg};
    domain_.fid.ops = &object_ops_;
    domain_.mr = &memory_ops_;
  }

  core::Registrar with_mode(int mode, std::size_t key_bytes = 8) {
    fi_domain_attr attributes{};
    attributes.mr_mode = mode_ = mode;
    attributes.mr_key_size = key_bytes;
    return {&domain_, attributes};
  }

  core::Registration add(core::Registrar& registrar, std::uint64_t access, std::size_t offset = 0) {
    core::Registration result;
    EXPECT_EQ(registrar.add(std::span(memory).subspan(offset), access, &endpoint_, result), 0);
    return result;
  }

  std::array<std::byte, 64> memory{};
  std::vector<std::string> calls;

 private:
  static int note(const char* call) {
    current->calls.emplace_back(call);
    return 0;
  }
  static int reg(fid* /*domain*/, const void* /*start*/, std::size_t /*bytes*/, std::uint64_t /*access*/,
                 std::uint64_t /*offset*/, std::uint64_t key, std::uint64_t /*flags*/, fid_mr** region,
                 void* /*context*/) {
    *region = new fid_mr{{0, nullptr, &current->object_ops_},
                         current,
                         (current->mode_ & FI_MR_PROV_KEY) != 0 ? providers_key : key};
    return note("register");
  }
  static int close(fid* region) {
    delete reinterpret_cast<fid_mr*>(region);
    return note("close");
  }
  static int bind(fid* /*region*/, fid* to, std::uint64_t /*flags*/) {
    return to == &current->endpoint_.fid ? note("bind") : -FI_EINVAL;
  }
  static int control(fid* /*object*/, int command, void* argument) {
    if (command == FI_GET_RAW_MR) {
      const auto& request = *static_cast<struct fi_mr_raw_attr*>(argument);
      *request.base_addr = 5;
      std::memcpy(request.raw_key, raw_key.data(), *request.key_size = raw_key.size());
      return 0;
    }
    if (command != FI_MAP_RAW_MR) return note(command == FI_ENABLE ? "enable" : "unmap");
    const auto& request = *static_cast<struct fi_mr_map_raw*>(argument);
    *request.key = providers_key;
    const std::string_view given(reinterpret_cast<const char*>(request.raw_key), request.key_size);
    return given == raw_key && request.base_addr == 5 ? note("map") : -FI_EINVAL;
  }

  static inline Registrations* current = nullptr;
  int mode_ = 0;
  fi_ops object_ops_{};
  fi_ops_mr memory_ops_{};
  fid_domain domain_{};
  fid_ep endpoint_{};
};

TEST_F(Registrations, ByDefaultUseOffsetsAndRandomKeysAndSkipLocalMemory) {
  core::Registrar registrar = with_mode(0, 6);
  add(registrar, FI_WRITE);
  EXPECT_THAT(calls, ElementsAre());
  const core::RemoteMemory first = add(registrar, FI_REMOTE_WRITE).remote;
  EXPECT_EQ(first.address, 0);
  EXPECT_LT(first.key[0], std::uint64_t{1} << 48);
  EXPECT_NE(first.key, add(registrar, FI_REMOTE_WRITE).remote.key);
  EXPECT_THAT(calls, ElementsAre("register", "close", "register", "close"));
}

TEST_F(Registrations, FollowVerbs) {
  core::Registrar registrar = with_mode(FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY);
  EXPECT_EQ(add(registrar, FI_WRITE).descriptor, this);
  const core::RemoteMemory remote = add(registrar, FI_REMOTE_WRITE, 8).remote;
  EXPECT_EQ(remote.address, reinterpret_cast<std::uintptr_t>(&memory[8]));
  EXPECT_EQ(registrar.open_key(remote), providers_key);
}

TEST_F(Registrations, BindToTheEndpoint) {
  core::Registrar registrar = with_mode(FI_MR_ENDPOINT);
  add(registrar, FI_REMOTE_WRITE);
  EXPECT_THAT(calls, ElementsAre("register", "bind", "enable", "close"));
}

TEST_F(Registrations, CarryRawKeys) {
  core::Registrar registrar = with_mode(FI_MR_RAW, raw_key.size());
  EXPECT_EQ(registrar.open_key(add(registrar, FI_REMOTE_WRITE).remote), providers_key);
  registrar.close_key(providers_key);
  EXPECT_THAT(calls, ElementsAre("register", "map", "close", "unmap"));
}

TEST_F(Registrations, LastForKeptMemoryUntilItIsForgotten) {
  core::Registrar registrar = with_mode(0);
  registrar.keep(memory);
  EXPECT_EQ(add(registrar, FI_REMOTE_WRITE, 8).remote.address, 8);
  EXPECT_EQ(add(registrar, FI_REMOTE_WRITE, 24).remote.address, 24);
  EXPECT_THAT(calls, ElementsAre("register"));
  registrar.forget(memory.data());
  EXPECT_THAT(calls, ElementsAre("register", "close"));
}

}  // namespace
}  // namespace sidelane::test
