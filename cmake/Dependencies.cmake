# Each dependency comes from the system if it is there, and otherwise from a pinned release.
# All but GoogleTest are used as headers alone, so the library needs none of them at run time.
include(FetchContent)
find_package(Threads REQUIRED)

# Where ./dev puts what the system's package manager lacks.
if(DEFINED ENV{ORTOLAN_CACHE})
  set(ORTOLAN_CACHE "$ENV{ORTOLAN_CACHE}")
else()
  set(ORTOLAN_CACHE "$ENV{HOME}/.cache/ortolan")
endif()

# Defines the target headers::NAME. MARKER is a header that only a recent enough version has.
function(ortolan_headers name marker repository tag subfolder)
  find_path(ORTOLAN_${name}_INCLUDE ${marker} HINTS "${ORTOLAN_CACHE}/${name}/include" NO_CMAKE_FIND_ROOT_PATH)
  set(folder "${ORTOLAN_${name}_INCLUDE}")
  if(NOT folder)
    FetchContent_Declare(${name} GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ON
                         SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(${name})
    set(folder "${${name}_SOURCE_DIR}/${subfolder}")
  endif()
  add_library(headers::${name} INTERFACE IMPORTED)
  target_include_directories(headers::${name} INTERFACE "${folder}")
endfunction()

ortolan_headers(highway hwy/x86_cpuid.h google/highway 1.4.0 .)
ortolan_headers(protozero protozero/pbf_reader.hpp mapbox/protozero v1.7.1 include)
ortolan_headers(json nlohmann/json.hpp nlohmann/json v3.11.3 include)
ortolan_headers(cli11 CLI/CLI.hpp CLIUtils/CLI11 v2.4.2 include)
ortolan_headers(fmt fmt/ranges.h fmtlib/fmt 10.2.1 include)
target_compile_definitions(headers::fmt INTERFACE FMT_HEADER_ONLY)

if(ORTOLAN_BUILD_TESTS)
  FetchContent_Declare(googletest GIT_REPOSITORY https://github.com/google/googletest.git GIT_TAG v1.15.2 GIT_SHALLOW ON
                       FIND_PACKAGE_ARGS NAMES GTest)
  FetchContent_MakeAvailable(googletest)
endif()
