dsec_folder(SOURCES expansion.cc mounts.cc recipe.cc syntax.cc USES dsec_base Boost::json fmt::fmt)
