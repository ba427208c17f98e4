#include "config/settings.hpp"

#include "base/text.hpp"
#include "support/ranks.hpp"

namespace sidelane::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

core::Settings parsed(std::vector<std::string_view> environment) {
  return core::Settings::parse(environment);
}
std::string error_for(std::string_view entry) {
  return error_of([&] { parsed({entry}); });
}

TEST(Settings, HaveDefaults) {
  const core::Settings settings = parsed({"PATH=/bin", "SIDELANE_OFFLOAD= "});
  EXPECT_EQ(settings.offload, core::Offload::automatic);
  EXPECT_TRUE(settings.single_copy);
  EXPECT_FALSE(settings.verify);
  EXPECT_EQ(settings.eager_limit, std::nullopt);
  EXPECT_EQ(settings.provider + settings.interface + settings.algorithms + settings.report, "");
  EXPECT_THAT(settings.unknown, testing::IsEmpty());
}

TEST(Settings, AcceptAnyCaseAndSpacing) {
  const core::Settings loose =
      parsed({"SIDELANE_OFFLOAD= All\r", "SIDELANE_VERIFY=Yes", "SIDELANE_ALGORITHMS=Bcast = KNOMIAL",
              "SIDELANE_REPORT=Out File.json", "SIDELANE_INTERFACE=AUTO"});
  EXPECT_EQ(loose.offload, core::Offload::all);
  EXPECT_TRUE(loose.verify);
  EXPECT_EQ(loose.report, "Out File.json");
  EXPECT_EQ(loose.interface, "");
  EXPECT_EQ(
      loose.shared,
      parsed({"SIDELANE_OFFLOAD=all", "SIDELANE_VERIFY=1", "SIDELANE_ALGORITHMS=bcast=knomial"}).shared);
}

TEST(Settings, AcceptSwitchesForOffloadAndReport) {
  EXPECT_EQ(parsed({"SIDELANE_OFFLOAD=0"}).offload, core::Offload::off);
  EXPECT_EQ(parsed({"SIDELANE_OFFLOAD=No"}).shared, parsed({"SIDELANE_OFFLOAD=off"}).shared);
  EXPECT_EQ(parsed({"SIDELANE_OFFLOAD=1"}).offload, core::Offload::automatic);
  EXPECT_EQ(parsed({"SIDELANE_REPORT=1"}).report, "-");
  EXPECT_EQ(parsed({"SIDELANE_REPORT=0"}).report, "");
  EXPECT_EQ(parsed({"SIDELANE_REPORT=./1"}).report, "./1");
}

TEST(Settings, AcceptUnits) {
  for (const auto& [text, bytes] : std::map<std::string_view, std::uint64_t>{{"0", 0},
                                                                             {"4096", 4096},
                                                                             {"12 B", 12},
                                                                             {"64K", 65536},
                                                                             {"64 kb", 65536},
                                                                             {"1MiB", 1048576},
                                                                             {"1.5m", 1572864},
                                                                             {" 8GiB ", 8589934592}}) {
    EXPECT_EQ(core::parse_bytes(text), bytes) << text;
  }
  for (const std::string text : {"-1", "K", "64Q", "64KK", "1,5M", "nan", "1e30", "0x10"}) {
    EXPECT_THAT(error_for("SIDELANE_EAGER_LIMIT=" + text),
                HasSubstr("SIDELANE_EAGER_LIMIT: '" + text + "' is not a size"));
  }
}

TEST(Settings, SuggestTheNearestNameAndValue) {
  EXPECT_THAT(
      parsed({"SIDELANE_OFLOAD=all", "sidelane_report=-"}).unknown,
      ElementsAre(HasSubstr("did you mean SIDELANE_OFFLOAD?"), HasSubstr("did you mean SIDELANE_REPORT?")));
  EXPECT_EQ(error_for("SIDELANE_OFFLOAD=al"),
            "invalid: SIDELANE_OFFLOAD: 'al' is not one of auto, all, off, nonblocking; did you mean 'all'?");
  EXPECT_THAT(error_for("SIDELANE_VERIFY=ture"), HasSubstr("did you mean 'true'?"));
}

}  // namespace
}  // namespace sidelane::test
