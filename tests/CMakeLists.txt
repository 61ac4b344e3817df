function(ortolan_test name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE GTest::gtest_main ${ARGN})
  target_compile_options(${name} PRIVATE -O1)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

ortolan_test(kernel_tests kernels ortolan_engine)
ortolan_test(unit_tests unit ortolan_engine)
ortolan_test(api_tests api ortolan::ortolan headers::protozero Threads::Threads)

add_executable(list_operators list_operators.cpp)
target_link_libraries(list_operators PRIVATE ortolan_engine)

set(digits ${PROJECT_SOURCE_DIR}/examples/digits/model.onnx)
add_test(NAME digit_example COMMAND classify_digit ${digits})
set_tests_properties(digit_example PROPERTIES PASS_REGULAR_EXPRESSION "This is a 7")

add_executable(c_client clients/c_client.c)
target_link_libraries(c_client PRIVATE ortolan::ortolan)
add_test(NAME c_client COMMAND c_client ${digits})

find_path(ORTOLAN_ORT_INCLUDE onnxruntime_cxx_api.h HINTS "${ORTOLAN_CACHE}/onnxruntime-headers/include"
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(ORTOLAN_ORT_INCLUDE)
  add_executable(official_client clients/official_client.cpp)
  target_include_directories(official_client SYSTEM PRIVATE ${ORTOLAN_ORT_INCLUDE})
  target_link_libraries(official_client PRIVATE ortolan::ortolan)
  add_test(NAME official_client COMMAND official_client ${digits})
endif()
