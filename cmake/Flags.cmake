# The language level, warnings and sanitizers of every target in this project.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)

add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wundef)
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes;-Wvla;-Wwrite-strings>")
# musl's ioctl() takes its request as an int, which most of the kernel's constants overflow.
include(CheckSymbolExists)
check_symbol_exists(__GLIBC__ stdint.h QUIRE_GLIBC)
if(QUIRE_GLIBC)
  add_compile_options($<$<COMPILE_LANGUAGE:C>:-Wconversion>)
else()
  add_compile_options(-Wno-overflow)
endif()
if(QUIRE_WERROR)
  add_compile_options(-Werror)
endif()

if(QUIRE_SANITIZE)
  add_compile_definitions(QUIRE_CHECKED) # the library's assertions
  add_compile_options(-fsanitize=${QUIRE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${QUIRE_SANITIZE})
endif()

if(QUIRE_TOOLS)
  include_directories(SYSTEM ${CMAKE_CURRENT_LIST_DIR}/analyzer)
endif()
