file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER engine_sources EXCLUDE REGEX "/src/(kernels/simd|handles|providers|plugins|capi|images|redirect)/")
add_library(ortolan_engine STATIC ${engine_sources})
target_include_directories(ortolan_engine PUBLIC .)
target_link_libraries(ortolan_engine PUBLIC Threads::Threads PRIVATE headers::protozero headers::flatbuffers headers::json headers::kissfft
                      ortolan_re2 ${ORTOLAN_UTF8PROC} ${CMAKE_DL_LIBS})

# Only at this level does GCC vectorize a loop of unknown length.
set_source_files_properties(tensor/copy.cpp tensor/widen.cpp ops/elementwise/choice.cpp ops/elementwise/functions.cpp ops/elementwise/runs.cpp
                            ops/convolution/pool.cpp ops/convolution/pool_planes.cpp ops/convolution/unfold.cpp ops/linear/other_types.cpp ops/movement/generators.cpp ops/reduction/ranking.cpp
                            ops/reduction/reduce.cpp ops/vision/grid.cpp
                            PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O3;-fno-math-errno;-fno-trapping-math>")

# The kernels are compiled once for each instruction set, and the integer products once more for each extension of theirs.
file(GLOB simd_sources CONFIGURE_DEPENDS kernels/simd/*.cpp)
function(ortolan_kernels target name lanes)
  add_library(ortolan_${target} OBJECT ${simd_sources})
  target_include_directories(ortolan_${target} PRIVATE .)
  target_link_libraries(ortolan_${target} PRIVATE headers::highway)
  target_compile_definitions(ortolan_${target} PRIVATE HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES HWY_IS_DEBUG_BUILD=0
                             ORTOLAN_TARGET=${target} ORTOLAN_TARGET_NAME="${name}" ORTOLAN_TARGET_LANES=${lanes})
  target_compile_options(ortolan_${target} PRIVATE ${ARGN} $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=fuzzer-no-link>)
  target_sources(ortolan_engine PRIVATE $<TARGET_OBJECTS:ortolan_${target}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  ortolan_kernels(baseline neon 4 -march=armv8-a)
  set(simd_sources kernels/simd/dots.cpp)
  ortolan_kernels(neon_dot neon_dot 4 -march=armv8.2-a+dotprod)
else()
  ortolan_kernels(baseline portable 4 -march=x86-64)
  ortolan_kernels(avx2 avx2 8 -march=haswell)
  ortolan_kernels(avx512 avx512 16 -march=skylake-avx512)
  set(simd_sources kernels/simd/dots.cpp)
  ortolan_kernels(avx2_vnni avx2_vnni 8 -march=haswell -mavxvnni)
  ortolan_kernels(avx512_vnni avx512_vnni 16 -march=skylake-avx512 -mavx512vnni)
endif()

file(GLOB capi_sources CONFIGURE_DEPENDS handles/*.cpp providers/*.cpp plugins/*.cpp capi/*.cpp)
add_library(ortolan SHARED ${capi_sources})
add_library(ortolan::ortolan ALIAS ortolan)
target_include_directories(ortolan PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# The public headers ask less of a client than the engine does of its builder.
target_compile_features(ortolan INTERFACE cxx_std_20)
target_compile_definitions(ortolan PRIVATE ORTOLAN_VERSION="${PROJECT_VERSION}")
target_link_libraries(ortolan PRIVATE ortolan_engine headers::json ortolan_own_cxx_library)
# With nodelete, dlclose cannot take the code away from under our threads.
target_link_options(ortolan PRIVATE LINKER:--gc-sections LINKER:-z,nodelete)
set_target_properties(ortolan PROPERTIES OUTPUT_NAME onnxruntime SOVERSION 1)
ortolan_stand_in_for_releases(ortolan)

# The dynamic linker loads this one apart from the program, so it gets no sanitizer and needs only the C library.
add_library(ortolan_redirect MODULE redirect/audit.cpp)
target_compile_options(ortolan_redirect PRIVATE -fno-sanitize=all -fno-exceptions -U_GLIBCXX_ASSERTIONS)
target_link_options(ortolan_redirect PRIVATE -fno-sanitize=all LINKER:--as-needed)
target_link_libraries(ortolan_redirect PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(ortolan ortolan_redirect)

if(ORTOLAN_LEPTONICA)
  add_library(ortolan_images MODULE images/decode.cpp)
  target_include_directories(ortolan_images PRIVATE .)
  target_link_libraries(ortolan_images PRIVATE ${ORTOLAN_LEPTONICA} ortolan_own_cxx_library)
  add_dependencies(ortolan ortolan_images)
endif()
