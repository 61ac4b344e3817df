cmake_minimum_required(VERSION 4.4)
project(ortolan VERSION 0.1.0 LANGUAGES C CXX)
# Ready-made cross compilers lag a release behind.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16 AND NOT CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "Ortolan needs GCC 16 or later, but ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. Set CC and CXX.")
endif()

option(ORTOLAN_BUILD_TESTS "Build the C++ tests" ${PROJECT_IS_TOP_LEVEL})
option(ORTOLAN_BUILD_PYTHON "Build the Python package, for an interpreter that has nanobind and NumPy" OFF)
option(ORTOLAN_WARNINGS_AS_ERRORS "Stop at a compiler warning" OFF)
set(ORTOLAN_SANITIZERS "" CACHE STRING "What to pass to -fsanitize=")

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Releases.cmake)

# Without contraction, the compiler cannot make a result depend on how a loop was inlined.
add_compile_options(-Wall -Wextra -ffp-contract=off -ffunction-sections -fdata-sections)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # GCC would clear small structures with `rep stos`, whose start-up alone is a third of a tiny model's run.
  add_compile_options(-mstringop-strategy=libcall)
endif()
if(ORTOLAN_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()
if(ORTOLAN_SANITIZERS)
  # The instrumentation makes GCC see uninitialized values where there are none. When it unwinds an arm of ?:, it also
  # ends the scope of the temporaries before their destructors run.
  add_compile_options(-fsanitize=${ORTOLAN_SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer
                      "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-fno-sanitize-address-use-after-scope>")
  add_link_options(-fsanitize=${ORTOLAN_SANITIZERS})
endif()

# What is installed must load into programs that bring an older C++ library. The sanitizers need the shared one.
add_library(ortolan_own_cxx_library INTERFACE)
if(NOT ORTOLAN_SANITIZERS)
  target_link_options(ortolan_own_cxx_library INTERFACE -static-libstdc++ LINKER:--exclude-libs,libstdc++.a,--gc-sections)
  # Likewise the helpers for arithmetic. The unwinder is not among them, and stays shared.
  target_link_libraries(ortolan_own_cxx_library INTERFACE gcc)
endif()

add_subdirectory(src)
add_subdirectory(cli)
add_subdirectory(examples)
add_subdirectory(bench)
add_custom_target(products DEPENDS ortolan ortolan_cli classify_digit)
include(cmake/Install.cmake)
if(ORTOLAN_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(ORTOLAN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
