#include "daemon/config.h"

#include "daemon/listen_url.h"
#include "support/errors.h"

namespace dsec::daemon {
namespace {

using testing::ElementsAre;

bool refuses(std::string_view toml, const std::string& naming) {
  return test::fails_with(Code::invalid_argument, naming, [&] { parse_config(toml, "/etc/dsec.toml"); });
}

TEST(Config, AnEmptyFileGivesTheDefaults) { EXPECT_EQ(parse_config("", "f").data_dir, "/var/lib/dsec"); }

TEST(Config, AFileFromWindowsReadsLikeAnyOther) {
  const Config config = parse_config(
      "\xEF\xBB\xBF"
      "Data_Dir = 'data'\r\nlisten = 'unix:///s'\r\ncgroup_parent = '/batch'\r\n[CONTAINER]\r\nloop_devices "
      "= true",
      "/etc/dsec/dsec.toml");
  EXPECT_EQ(config.data_dir, "/etc/dsec/data");
  EXPECT_THAT(config.listen, ElementsAre("unix:///s"));
  EXPECT_EQ(config.cgroup_parent, "/batch");
  EXPECT_TRUE(config.loop_devices);
}

TEST(Config, AMistakeIsNamedWithItsLine) {
  EXPECT_TRUE(refuses("\n\ndatadir = 'x'", "/etc/dsec.toml:3: unknown key 'datadir'"));
  EXPECT_TRUE(refuses("[container]\nloop_devices = 1", ":2: container.loop_devices must be true or false"));
  EXPECT_TRUE(refuses("listen = ['unix:///s',\n 3]", ":2: listen must be a string"));
  EXPECT_TRUE(refuses("listen = []", ":1: listen must be"));
  EXPECT_TRUE(refuses("cgroup_parent = '/a/../..'", ":1: cgroup_parent must be"));
  EXPECT_TRUE(refuses("\ndata_dir = 'open", "/etc/dsec.toml:2: "));
}

TEST(Config, ALanguagesTableChangesOnlyItsOwnKeys) {
  fncall::Languages expected = fncall::given_languages();
  expected["python"].imports = {"os"};
  expected["lua"] = {.file = "a.lua", .run = {"/bin/sh", "-c", "lua a.lua"}};
  const char* const text =
      "[fncall.languages]\nPy.Imports = 'os'\n[fncall.languages.lua]\nfile = 'a.lua'\nrun = 'lua a.lua'";
  EXPECT_EQ(parse_config(text, "f").fncall.languages, expected);
}

TEST(Config, AMistakeInALanguageIsNamed) {
  EXPECT_TRUE(refuses("[fncall.languages.lua]\nfile = 'a'",
                      ":1: fncall.languages.lua must be given a file and a run"));
  EXPECT_TRUE(
      refuses("[fncall.languages.c]\ncompiler = 'cc'", ":2: unknown key 'fncall.languages.c.compiler'"));
  EXPECT_TRUE(refuses("[fncall.languages.c]\nfile = '../a'", ":2: fncall.languages.c.file must be"));
  EXPECT_TRUE(refuses("[fncall]\nimage = 'Bad Name'", ":2: fncall.image: "));
  EXPECT_TRUE(refuses("[fncall.languages.c]\ngpu = 'all'", ":2: fncall.languages.c.gpu: gpu must be"));
  EXPECT_TRUE(refuses("[fncall.languages.python]\nimports = 'a b'", "a list of modules, not 'a b'"));
  EXPECT_TRUE(refuses("[fncall.languages.python]\nrun = 'python3 main.py'", "warm = false"));
}

TEST(Config, AnUnknownKeyIsGivenTheNearestValidOne) {
  EXPECT_TRUE(refuses("datadir = 'x'", "did you mean 'data_dir'?"));
  EXPECT_TRUE(refuses("lsiten = 'x'", "did you mean 'listen'?"));
  EXPECT_TRUE(refuses("[tls]\ncert = 'x'", ":2: unknown key 'tls.cert'; did you mean 'certificate'?"));
  EXPECT_TRUE(refuses("[tls]\nkey_file = 'x'", "did you mean 'key'?"));
  EXPECT_TRUE(refuses("tls_key = 'x'", "did you mean 'key', under [tls]?"));
  EXPECT_TRUE(refuses("loop_devices = true", "did you mean 'loop_devices', under [container]?"));
  EXPECT_TRUE(refuses("[http]\nlisten = 'x'", "did you mean 'listen', above the first table?"));
  EXPECT_TRUE(refuses("\n[containers]\nloop_devices = true",
                      ":2: unknown table 'containers'; did you mean [container]?"));
  EXPECT_TRUE(refuses("tls = true", "tls must be a table"));
}

TEST(Config, AKeyThatIsNearNoneIsGivenThemAll) {
  EXPECT_TRUE(refuses("password = 'x'", "unknown key 'password'; the keys are data_dir, listen, "));
  EXPECT_TRUE(refuses("[ssl]", "unknown table 'ssl'; the keys are "));
}

TEST(Config, ATildeIsNotTakenForADirectory) {
  EXPECT_TRUE(refuses("data_dir = '~/dd'", ":1: data_dir must be written out in full"));
  EXPECT_EQ(parse_config("data_dir = '/a/~b'", "f").data_dir, "/a/~b");
}

TEST(Config, AUrlOrPathWithoutQuotesGetsAHint) {
  for (const char* toml :
       {"\n\nlisten = https://h:1", "listen = ['unix:///a', unix:///b]", "data_dir = /d"}) {
    EXPECT_TRUE(refuses(toml, "in \"quotes\"")) << toml;
  }
  EXPECT_THAT([] { parse_config("listen 'unix:///a' # b/c", "f"); },
              testing::ThrowsMessage<Error>(testing::Not(testing::HasSubstr("quotes"))));
}

TEST(Config, AKeyInTwoLetterCasesIsNotSettledSilently) {
  EXPECT_TRUE(refuses("data_dir = 'a'\nDATA_DIR = 'b'", "data_dir is given twice"));
}

TEST(Config, MirrorsAndServicesAreNamedForRules) {
  const net::Settings network =
      parse_config(
          "[Network.Mirrors]\r\nPyPI = 'https://Pypi.test/simple'\r\n[network.services]\r\nModel = "
          "'localhost:8000'",
          "f")
          .network;
  EXPECT_THAT(network.mirrors.at("pypi"), ElementsAre(net::parse_target("pypi.test:443")));
  EXPECT_EQ(network.services.at("model"), (net::HostAndPort{"localhost", 8000}));
  EXPECT_TRUE(
      refuses("[network.services]\nmodel = '8000'", ":2: network.services.model: '8000' is not a name"));
  EXPECT_TRUE(refuses("[network.services]\nnpm = 'a:1'", "'npm' names both a service and a mirror"));
  EXPECT_TRUE(refuses("[network.mirrors]\n'a.b' = 'c.test'", "'a.b' can't be named in a rule"));
  EXPECT_TRUE(refuses("[network.mirrors]\nall = '*'", "'*' is no host"));
  EXPECT_TRUE(refuses("network.mirrors.npm = []", "one host or more"));
  EXPECT_TRUE(
      refuses("network.mirrors.pypi = 'http://127.0.0.1:3141/simple'", "goes under [network.services]"));
  EXPECT_TRUE(refuses("network.services.model = '127.0.0.256:80'", "is not a name or an IPv4 address"));
  EXPECT_TRUE(refuses("network.addresses = '10.0.0.0/8'", "within 198.19.0.0/16"));
  EXPECT_TRUE(refuses("network.proxy = 'socks5://a:1'", "must be written http://"));
}

TEST(Config, TlsNeedsBothFilesWhichStartAtTheConfig) {
  const Config config = parse_config("[tls]\ncertificate = 'c.pem'\nkey = '/k.pem'", "/etc/dsec/dsec.toml");
  EXPECT_EQ(config.tls_certificate, "/etc/dsec/c.pem");
  EXPECT_EQ(config.tls_key, "/k.pem");
  EXPECT_TRUE(refuses("[tls]\nkey = 'k'", ":2: [tls] needs both"));
}

TEST(Config, AStoreIsADirectoryOrABucket) {
  EXPECT_EQ(parse_config("[store]\nurl = 'shared'", "/etc/dsec.toml").store.url, "/etc/shared");
  EXPECT_EQ(parse_config("[store]\nurl = 'S3://b/p/'\nendpoint = 'http://[::1]:9/'", "f").store.url,
            "S3://b/p/");
  EXPECT_TRUE(refuses("[store]\nurl = 'nfs://h/d'", ":2: the store's URL must be"));
  EXPECT_TRUE(refuses("[store]\nurl = 's3://b/../c'", ":2: the store's URL must be"));
  EXPECT_TRUE(refuses("[store]\nendpoint = 'h:9000'", ":2: the store's endpoint must be"));
  EXPECT_TRUE(refuses("[store]\nregion = 'a:b'", ":2: the store's region must be"));
}

TEST(Config, RegistriesAreSpelledOneWay) {
  EXPECT_EQ(Config().images.default_registry, "docker.io");
  const oci::Settings images = parse_config(R"([images]
    default_registry = ""
    insecure_registries = "http://Lab.test:5000/"
    [images.mirrors]
    "index.docker.io" = ["https://a.test/hub/", "http://lab.test:5000"])",
                                            "f")
                                   .images;
  EXPECT_EQ(images.default_registry, "");
  EXPECT_THAT(images.insecure_registries, ElementsAre("lab.test:5000"));
  EXPECT_THAT(images.mirrors.at("docker.io"),
              ElementsAre(oci::Mirror{"a.test", "hub/"}, oci::Mirror{"lab.test:5000", "", true}));
}

TEST(Config, ABadRegistryIsNamedWithItsLine) {
  EXPECT_TRUE(refuses("[images]\ndefault_registry = false", ":2: images.default_registry must be a string"));
  EXPECT_TRUE(refuses("[images]\ndefault_registry = 'a.test/b'", "with no path"));
  EXPECT_TRUE(refuses("[images]\ninsecure_registries = ['a b']", "HOST[:PORT], not 'a b'"));
  EXPECT_TRUE(refuses("[images.mirrors]\ndocker.io = 'a.test'", "keys in quotes"));
  EXPECT_TRUE(
      refuses("[images.mirrors]\n'docker.io' = 'https://ann:pw@a.test'", "belongs in Docker's config"));
  EXPECT_TRUE(refuses("[images.mirrors]\n'docker.io' = 'http://a.test'", "list it in insecure_registries"));
}

TEST(Config, TimesAreBoundedSeconds) {
  const Config config = parse_config("[http]\nheader_timeout = 5\njson_timeout = 1.5", "f");
  EXPECT_EQ(config.header_timeout, 5);
  EXPECT_EQ(config.json_timeout, 1.5);
  for (const std::string value : {"0", "3601", "nan", "'30s'", "true"}) {
    EXPECT_TRUE(refuses("[http]\npeer_timeout = " + value, ":2: http.peer_timeout must be a number"))
        << value;
  }
}

TEST(Config, ABadPlaceToListenIsNamedWithItsLine) {
  EXPECT_TRUE(refuses("listen = [\n'unix:///s',\n'localhost:7000']", ":3: can't listen on 'localhost:7000'"));
  EXPECT_TRUE(refuses("listen = 'https://:7000'", "needs a host"));
  EXPECT_TRUE(refuses("listen = 'https://h'", "needs a port"));
  EXPECT_TRUE(refuses("listen = 'https://h:65536'", "needs a port"));
  EXPECT_TRUE(refuses("listen = 'https://h:1/v1'", "only a host and a port"));
  EXPECT_TRUE(refuses("listen = 'https://::1:7000'", "IPv6 in brackets"));
}

TEST(ListenUrl, IsSpelledOneWay) {
  EXPECT_EQ(parse_listen_url("HTTPS://[::1]:7000/").text(), "https://[::1]:7000");
  EXPECT_EQ(parse_listen_url("http://[::1]:0").place, "::1");
  EXPECT_EQ(parse_listen_url("UNIX:///a b").text(), "unix:///a b");
}

}  // namespace
}  // namespace dsec::daemon
