# Each dependency comes from the system if it is there, and otherwise from a pinned release.
# The engine uses them as headers or links them in, so it needs none of them at run time.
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
  set(${name}_FOLDER "${folder}" PARENT_SCOPE)
endfunction()

ortolan_headers(highway hwy/x86_cpuid.h google/highway 1.4.0 .)
ortolan_headers(protozero protozero/pbf_reader.hpp mapbox/protozero v1.7.1 include)
ortolan_headers(flatbuffers flatbuffers/verifier.h google/flatbuffers v25.12.19 include)
ortolan_headers(json nlohmann/json.hpp nlohmann/json v3.12.0 include)
ortolan_headers(cli11 CLI/CLI.hpp CLIUtils/CLI11 v2.7.2 include)

ortolan_headers(kissfft kissfft/kissfft.hh mborgerding/kissfft 131.1.0 .)
target_include_directories(headers::kissfft INTERFACE "${kissfft_FOLDER}/kissfft")

# Distributions do not build RE2's archive for shared libraries, so it is compiled here. Later releases need Abseil.
ortolan_headers(re2 re2/re2.cc google/re2 2022-06-01 .)
file(GLOB re2_sources ${re2_FOLDER}/re2/*.cc ${re2_FOLDER}/util/rune.cc ${re2_FOLDER}/util/strutil.cc)
add_library(ortolan_re2 STATIC ${re2_sources})
target_link_libraries(ortolan_re2 PUBLIC headers::re2)
if(NOT EXISTS ${re2_FOLDER}/re2/unicode_groups.cc)
  # Debian's sources leave out the generated Unicode tables. Its archive has them, and data can be linked anywhere.
  find_library(ORTOLAN_RE2_TABLES libre2.a REQUIRED)
  target_link_libraries(ortolan_re2 INTERFACE ${ORTOLAN_RE2_TABLES})
endif()

find_library(ORTOLAN_UTF8PROC libutf8proc.a)
if(NOT ORTOLAN_UTF8PROC)
  FetchContent_Declare(utf8proc GIT_REPOSITORY https://github.com/JuliaStrings/utf8proc.git GIT_TAG v2.11.3 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(utf8proc)
  set(ORTOLAN_UTF8PROC utf8proc)
endif()

# Only for the command line, which reads .npz files.
find_package(ZLIB REQUIRED)
ortolan_headers(minizip minizip/unzip.h madler/zlib v1.3.2 contrib)
if(EXISTS ${minizip_FOLDER}/minizip/unzip.c)
  add_library(ortolan_minizip STATIC ${minizip_FOLDER}/minizip/unzip.c ${minizip_FOLDER}/minizip/ioapi.c)
else()
  find_library(ORTOLAN_MINIZIP libminizip.a REQUIRED)
  add_library(ortolan_minizip INTERFACE)
endif()
target_link_libraries(ortolan_minizip INTERFACE headers::minizip $<$<BOOL:${ORTOLAN_MINIZIP}>:${ORTOLAN_MINIZIP}> ZLIB::ZLIB)

# Only for the companion library of ImageDecoder.
find_library(ORTOLAN_LEPTONICA NAMES leptonica lept)

# The licence of each library that is built in is installed too. It comes from its sources, or from its Debian package.
set(ORTOLAN_LICENCES ${PROJECT_BINARY_DIR}/licences)
file(MAKE_DIRECTORY ${ORTOLAN_LICENCES})
function(ortolan_licence name)
  file(GLOB own ${${name}_SOURCE_DIR}/LICEN[CS]E* ${${name}_SOURCE_DIR}/COPYING)
  file(GLOB packaged ${ARGN})
  list(APPEND own ${packaged})
  if(own)
    list(GET own 0 file)
    file(COPY_FILE ${file} ${ORTOLAN_LICENCES}/${name}.txt ONLY_IF_DIFFERENT)
  endif()
endfunction()
ortolan_licence(highway /usr/share/common-licenses/Apache-2.0)
ortolan_licence(json /usr/share/doc/nlohmann-json3-dev/copyright)
foreach(name protozero flatbuffers cli11 kissfft re2 utf8proc minizip)
  ortolan_licence(${name} /usr/share/doc/lib${name}-dev/copyright)
endforeach()

if(ORTOLAN_BUILD_TESTS)
  FetchContent_Declare(googletest GIT_REPOSITORY https://github.com/google/googletest.git GIT_TAG v1.18.0 GIT_SHALLOW ON
                       FIND_PACKAGE_ARGS NAMES GTest)
  FetchContent_MakeAvailable(googletest)
endif()
