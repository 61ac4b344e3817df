add_executable(classify_digit digits/classify_digit.cpp)
target_link_libraries(classify_digit PRIVATE ortolan::ortolan)
