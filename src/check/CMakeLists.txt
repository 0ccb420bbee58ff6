pkg_check_modules(libgit2 REQUIRED IMPORTED_TARGET libgit2>=1.5)
dsec_folder(SOURCES copies.cc git.cc survey.cc USES dsec_tree PkgConfig::libgit2 fmt::fmt)

add_executable(dsec-check main.cc)
target_link_libraries(dsec-check PRIVATE dsec_check Boost::json)
