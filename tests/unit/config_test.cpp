#include <gmock/gmock.h>

#include <cstdlib>

#include "config/loader/load_config.h"
#include "pipeline/engine/plan/planner.h"
#include "stages/builtin_steps.h"

namespace framewire {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Configs : public testing::Test {
 protected:
  PipelineConfig parse(const std::string& text, const std::vector<std::string>& overrides = {}) {
    return parse_config(text, "/nowhere/c.yaml", registry_, overrides);
  }

  std::vector<std::string> mistakes(const std::string& text, const std::vector<std::string>& overrides = {}) {
    try {
      parse(text, overrides);
    } catch (const ConfigError& error) {
      return error.lines;
    }
    return {};
  }

  /// The operations of a plan for a GPU, which planning does not need to open.
  std::vector<std::string> operations(const std::string& steps,
                                      const std::vector<std::string>& overrides = {},
                                      const FrameFormat& format = {{64, 64}, DType::u16}) {
    const PipelineConfig config = parse("pipeline: [" + steps + "]", overrides);
    const Plan plan = make_plan(config, {format}, true);
    std::vector<std::string> labels;
    labels.reserve(plan.operations.size());
    for (const auto& operation : plan.operations) {
      if (operation.kind != Plan::Operation::Kind::finisher) labels.push_back(plan.label_of(operation));
    }
    return labels;
  }

 private:
  Registry registry_ = builtin_steps();
};

TEST_F(Configs, AllMistakesComeTogetherWithPlaceAndSpelling) {
  EXPECT_THAT(
      mistakes("devcie: cpu\n"
               "pipeline:\n"
               "  - type: generate\n"
               "    frames: many\n"
               "  - {type: bin, facter: 2, mode: maen}\n"
               "  - type: wirte\n"
               "  - {type: write, from: bun}\n"
               "  - {type: correct, dark: d.npy, flat: f.npy}\n"
               "fuse: true\n"
               "fuse: false\n"),
      ElementsAre("/nowhere/c.yaml:1:1: unknown key 'devcie'; did you mean 'device'?",
                  HasSubstr(":4:13: generate: 'frames': expected a whole number from 0, found 'many'"),
                  HasSubstr(":5:17: bin: unknown key 'facter'; did you mean 'factor'?"),
                  HasSubstr(":5:34: bin: 'mode': 'maen' is not valid; did you mean 'mean'?"),
                  HasSubstr(":6:11: unknown step type 'wirte'; did you mean 'write'?"),
                  HasSubstr(":7:5: write: the key 'path' is missing"),
                  HasSubstr(":7:25: write: 'from': no earlier step is named 'bun'; did you mean 'bin'?"),
                  HasSubstr(":8:27: correct: 'dark': '/nowhere/d.npy' does not exist"),
                  HasSubstr(":8:40: correct: 'flat': '/nowhere/f.npy' does not exist"),
                  HasSubstr(":10:1: the key 'fuse' is repeated from line 9")));
}

TEST_F(Configs, OnlyChunksCrossToAndFromTheGpu) {
  const FrameFormat large{{1024, 1024}, DType::u16};
  const FrameFormat chunks = large.with(Codec::bslz4);
  const std::string host = "{type: receive, listen: shm://a, memory: host}, ";
  const std::string anywhere = "{type: receive, listen: shm://a}, ";
  const std::string packed = "{type: write, path: /tmp/a.h5, compression: bslz4}";
  const std::string plain = "{type: write, path: /tmp/a.npy}";
  EXPECT_THAT(operations(host + "{type: bin}, " + packed, {}, chunks),
              ElementsAre("copy", "decode", "bin", "encode", "copy"));
  EXPECT_THAT(operations(anywhere + "{type: stats}, " + packed, {}, chunks),
              ElementsAre("decode", "stats", "copy"));
  EXPECT_THAT(operations(anywhere + "{type: stats}, " + plain, {}, chunks),
              ElementsAre("decode", "stats", "copy", "decode"));
  EXPECT_THAT(operations(anywhere + packed, {}, chunks), ElementsAre());
  EXPECT_THAT(operations(anywhere + packed, {}, large), ElementsAre("encode", "copy"));
  EXPECT_THAT(operations(host + packed, {}, large), ElementsAre("copy", "encode", "copy"));
  EXPECT_THAT(operations(anywhere + packed), ElementsAre("encode"));
}

TEST_F(Configs, ImpossibleChainsAndValues) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"{type: bin}", "begin the pipeline with a source"},
      {"{type: generate}, {type: generate}", "one source"},
      {"{type: generate, dtype: cf32}, {type: stats}", "real pixels"},
      {"{type: generate, shape: 6x6}, {type: bin, factor: 3}, {type: bin, factor: 3}",
       "bin2: 'factor': 3 leaves nothing"},
      {"{type: generate, dtype: u64}, {type: bin}", "mode: mean"},
      {"{type: generate, shape: [40000, 40000]}", "over the limit of 1 GiB"},
      {"{type: generate, shape: [1, 1, 1, 1, 1]}", "1 to 4 axes"},
      {"{type: generate, frames: }", "found nothing"},
      {"{type: generate, name: a}, {type: bin, name: a}", "named 'a' too"},
      {"{type: generate}, {type: write, path: a.png}", "no format"},
      {"{type: generate}, {type: write, path: '{steam}.npy'}", "did you mean 'stream'?"},
      {"{type: generate, dtype: cu8}, {type: write, path: /tmp/absent/a.tif}", "TIFF"},
      {"{type: receive}", "'listen' or 'connect'"},
      {"{type: receive, listen: 'shm://a', slots: 1025}", "from 1 to 1024"},
      {"{type: receive, listen: 'tcp://localhost:1', gpudirect: require}", "needs RDMA"},
      {"{type: read, path: '${FRAMEWIRE_TEST_UNSET}'}", "'FRAMEWIRE_TEST_UNSET' is not set"},
      {"{type: generate", "not valid YAML"}};
  for (const auto& [steps, reason] : cases) {
    EXPECT_THAT(mistakes("pipeline: [" + steps + "]"), testing::Contains(HasSubstr(reason))) << steps;
  }
}

TEST_F(Configs, StrayCommaIsAnError) {
  for (const char* text : {",;U/", "{pipeline: [{type: generate}]},"})
    EXPECT_THAT(mistakes(text), ElementsAre(HasSubstr("not valid YAML"))) << text;
  EXPECT_THAT(mistakes("pipeline: [{type: generate}]", {"generate.shape=[4], [5]"}),
              ElementsAre(HasSubstr("not valid YAML")));
}

TEST_F(Configs, AFalseSpaceIsNamedWithItsLine) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"version:\u00a01\npipeline: [{type: generate}]", "c.yaml:1: this line holds a no-break space"},
      {"pipeline:\n\u00a0\u00a0- type: generate", "c.yaml:2: this line holds a no-break space"},
      {"pipeline:\r- type: generate\r  frames:\u00a03", "c.yaml:3: this line holds a no-break space"},
      {"pipeline:\n- type: generate\n  frames\u200b: 3 #\u00a0", "c.yaml:3: this line holds a zero-width"},
      {"pipeline:\n- type: generate\n  shape: [4,\u30004]", "c.yaml:3: this line holds an ideographic"}};
  for (const auto& [text, cause] : cases) EXPECT_THAT(mistakes(text), testing::Contains(HasSubstr(cause)));
  EXPECT_THAT(parse("pipeline: [{type: generate, metadata: {dose: 5\u00a0Gy}}]").text, HasSubstr("Gy"));
}

TEST_F(Configs, DefaultsNest) {
  const auto config = parse("pipeline: [{type: generate, seed: '${FRAMEWIRE_NO_A:-${FRAMEWIRE_NO_B:-7}}1'}]");
  EXPECT_EQ(config.source().options.get<std::int64_t>("seed"), 71);
}

TEST_F(Configs, Limits) {
  EXPECT_THAT(mistakes(""), ElementsAre(HasSubstr("needs 'pipeline:'")));
  EXPECT_THAT(mistakes("version: 2\npipeline: [{type: generate}]"),
              ElementsAre(HasSubstr("reads version 1")));
  EXPECT_THROW(parse(std::string(kMaxConfigBytes + 1, '#')), InputError);
  for (const char* deep :
       {"a: &a [*a]", "a: [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]"}) {
    EXPECT_THAT(mistakes(deep), ElementsAre(HasSubstr("32 levels")));
  }
  std::string steps = "pipeline:\n- type: generate\n";
  for (std::size_t i = 0; i < kMaxSteps; ++i) steps += "- type: stats\n";
  EXPECT_THAT(mistakes(steps), ElementsAre(HasSubstr("257 steps")));
  std::string aliases = "a0: &a0 [x, x]\n";
  for (int i = 1; i < 28; ++i) {
    const std::string last = " *a" + std::to_string(i - 1);
    aliases.append("a" + std::to_string(i))
        .append(": &a" + std::to_string(i))
        .append(" [" + last)
        .append(" ," + last) += " ]\n";
  }
  EXPECT_THAT(mistakes(aliases), ElementsAre(HasSubstr("too large")));
}

TEST_F(Configs, TakesFilesAsPeopleSaveThem) {
  ::setenv("FRAMEWIRE_TEST_SET", "a: #b", 1);
  const PipelineConfig config = parse(
      "\xef\xbb\xbfpipeline:\r\n"
      "  - type: Generate\r\n    shape: 10 X 20\r\n    dtype: UINT16\r\n    frames: 1e4\r\n"
      "    stream_name: ${FRAMEWIRE_TEST_SET}-${FRAMEWIRE_TEST_UNSET:-c}-$${d}\r\n");
  const Options& options = config.source().options;
  EXPECT_EQ(options.get<Shape>("shape"), (Shape{10, 20}));
  EXPECT_EQ(options.get<std::int64_t>("frames"), 10000);
  EXPECT_EQ(options.get<std::string>("stream_name"), "a: #b-c-${d}");
}

TEST_F(Configs, Overrides) {
  const std::string text = "pipeline: [{type: generate, frames: 3}, {type: bin}, {type: bin}]";
  const PipelineConfig config = parse(text, {"bin2.factor=4", "generate.frames=", "generate.shape=[80, 90]",
                                             "generate.metadata.kind=a=b", "fuse=off"});
  EXPECT_EQ(config.steps[2].options.get<std::int64_t>("factor"), 4);
  EXPECT_FALSE(config.source().options.given("frames"));
  EXPECT_EQ(config.source().options.get<Shape>("shape"), (Shape{80, 90}));
  EXPECT_EQ(config.source().options.get<TextMap>("metadata"), (TextMap{{"kind", "a=b"}}));
  EXPECT_FALSE(config.settings.fuse);
  EXPECT_THAT(mistakes(text, {"bun.factor=2", "nonsense", "bin.factor=0"}),
              ElementsAre(HasSubstr("--set bun.factor: there is no step 'bun'"), HasSubstr("STEP.KEY=VALUE"),
                          HasSubstr("--set bin.factor: bin: 'factor'")));
}

TEST_F(Configs, PlannerFusesAndInsertsCopies) {
  const std::string receive = "{type: receive, listen: 'shm://a'}, ";
  const std::string three = "{type: correct}, {type: bin}, {type: stats}";
  EXPECT_THAT(operations(receive + three), ElementsAre("correct+bin+stats"));
  EXPECT_THAT(operations(receive + three, {"fuse=false"}), ElementsAre("correct", "bin", "stats"));
  EXPECT_THAT(operations("{type: generate}, " + three), ElementsAre("copy", "correct+bin+stats"));
  EXPECT_THAT(operations(receive + "{type: bin}, {type: correct}, {type: stats}, {type: stats}"),
              ElementsAre("bin", "correct+stats", "stats2"));
  EXPECT_THAT(operations(receive + three + ", {type: write, from: correct, path: /tmp/absent/a.npy}"),
              ElementsAre("correct", "bin+stats", "copy"));
}

}  // namespace
}  // namespace framewire
