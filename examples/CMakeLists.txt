# The oldest standard that the public headers promise.
set(CMAKE_CXX_STANDARD 20)

add_executable(classify_digit digits/classify_digit.cpp)
target_link_libraries(classify_digit PRIVATE ortolan::ortolan)

add_library(example_operators MODULE custom_operator/repeat.c)
target_include_directories(example_operators PRIVATE ${PROJECT_SOURCE_DIR}/include)

foreach(plugin compiling kernels)
  add_library(example_${plugin}_plugin MODULE plugins/${plugin}.cpp)
  target_include_directories(example_${plugin}_plugin PRIVATE ${PROJECT_SOURCE_DIR}/include)
endforeach()
