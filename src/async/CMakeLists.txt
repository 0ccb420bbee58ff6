dsec_folder(SOURCES event.cc loop.cc pool.cc stream.cc watch.cc USES dsec_base Boost::headers Threads::Threads)
# g++ takes the allocator of Asio's coroutine frames for a mismatch.
target_compile_options(dsec_async PUBLIC -Wno-mismatched-new-delete)
