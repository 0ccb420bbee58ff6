if(DSEC_SANITIZE AND DSEC_SANITIZERS STREQUAL thread)
  add_library(dsec_tsan OBJECT ${PROJECT_SOURCE_DIR}/tests/unit/support/tsan.cc)
  target_compile_options(dsec_tsan PRIVATE -fno-sanitize=all)
  link_libraries(dsec_tsan)
endif()

# Each folder of src/ is one library. It sees only its own headers and those of the folders that it
# links, so an include that points up the architecture fails to compile.
#
#   dsec_folder(SOURCES a.cc b.cc USES dsec_base fmt::fmt)
#
# defines dsec_<folder>, and a test program from tests/unit/<folder>/*.cc.
#
# Its files are compiled in batches, since most of the time goes on the headers that they share. So the
# private names of one folder's files must differ. SEPARATELY is for folders of the static programs, which
# would take in a whole batch for one function.
function(dsec_folder)
  cmake_parse_arguments(PARSE_ARGV 0 arg "SEPARATELY" "" "SOURCES;USES")
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)

  set(view ${PROJECT_BINARY_DIR}/include/${folder})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/${folder} SYMBOLIC)

  add_library(dsec_${folder} STATIC ${arg_SOURCES})
  if(arg_SEPARATELY)
    set_target_properties(dsec_${folder} PROPERTIES UNITY_BUILD OFF)
  endif()
  target_include_directories(dsec_${folder} PUBLIC ${view})
  target_link_libraries(dsec_${folder} PUBLIC ${arg_USES})

  file(GLOB tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/unit/${folder}/*.cc)
  if(DSEC_TESTS AND tests)
    add_executable(${folder}_test ${tests})
    set_target_properties(${folder}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    target_compile_options(${folder}_test PRIVATE -O0)  # They take longer to optimise than to run.
    target_include_directories(${folder}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests/unit)
    target_link_libraries(${folder}_test PRIVATE dsec_${folder} GTest::gmock GTest::gtest_main)
    add_test(NAME ${folder} COMMAND ${folder}_test)
  endif()
endfunction()

# A program that needs no library of the host or of an image. ASan and TSan can't be linked statically, so a
# sanitized build compiles the program's folders again, with UBSan at most.
function(dsec_static_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MAIN" "FOLDERS")
  add_executable(${name} ${arg_MAIN})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_link_options(${name} PRIVATE -static -Wl,--gc-sections)
  foreach(folder IN LISTS arg_FOLDERS)
    if(DSEC_SANITIZE)
      get_target_property(sources dsec_${folder} SOURCES)
      list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/src/${folder}/)
      target_sources(${name} PRIVATE ${sources})
      target_include_directories(${name} PRIVATE ${PROJECT_BINARY_DIR}/include/${folder})
    else()
      target_link_libraries(${name} PRIVATE dsec_${folder})
    endif()
  endforeach()
  if(DSEC_SANITIZE)
    target_compile_options(${name} PRIVATE -fno-sanitize=address,thread -fsanitize-undefined-trap-on-error)
    target_link_options(${name} PRIVATE -fno-sanitize=all)
  endif()
endfunction()
