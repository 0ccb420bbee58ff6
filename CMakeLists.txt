cmake_minimum_required(VERSION 3.25)
project(dsec VERSION 0.1.0 LANGUAGES CXX)

option(DSEC_TESTS "Build the unit tests" OFF)
option(DSEC_SANITIZE "Build with ASan and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_UNITY_BUILD ON)  # See cmake/Folders.cmake.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 10)
# The programs find each other by lying side by side.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-subobject-linkage -fstack-protector-strong)
add_compile_definitions(DSEC_VERSION="${PROJECT_VERSION}" _GLIBCXX_ASSERTIONS)
add_link_options(-Wl,--as-needed -Wl,-z,relro,-z,now)
if(DSEC_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS json url)
find_package(CLI11 CONFIG REQUIRED)
find_package(CURL REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(LibArchive REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(pugixml CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(Threads REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
pkg_check_modules(fuse3 REQUIRED IMPORTED_TARGET fuse3)
pkg_check_modules(libseccomp REQUIRED libseccomp)
pkg_check_modules(network REQUIRED IMPORTED_TARGET libbpf>=1.1 libmnl ldns)
pkg_check_modules(libsystemd REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp)

include(cmake/Folders.cmake)
if(DSEC_TESTS)
  find_package(GTest CONFIG REQUIRED)
  enable_testing()
endif()

foreach(folder base async sql digest codec journal iam tree tar wire agent spawner trunk guest vm http web logins store image cache oci net gpu
        backend node fncall reward rollout dockerfile check builder cluster api member gateway daemon cli)
  add_subdirectory(src/${folder})
endforeach()

add_subdirectory(bench/simulation)

include(cmake/Install.cmake)
