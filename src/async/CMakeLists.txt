dsec_folder(
  SOURCES event.cc hangups.cc loop.cc pool.cc pump.cc stream.cc tls.cc turnstile.cc watch.cc
  USES dsec_base Boost::headers OpenSSL::SSL Threads::Threads)
# g++ takes the allocator of Asio's coroutine frames for a mismatch.
target_compile_options(dsec_async PUBLIC -Wno-mismatched-new-delete)
