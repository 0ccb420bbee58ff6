dsec_folder(SOURCES database.cc USES dsec_base SQLite::SQLite3)
