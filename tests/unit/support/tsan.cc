// What TSan can't see for itself. This is linked into every program that has it.

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>
#include <tuple>

// An exception that has crossed threads is freed by whichever lets go of it last. Its count of references is
// inside libstdc++, where TSan can't see that this orders the freeing after every read.
extern "C" const char* __tsan_default_suppressions() { return "race:exception_ptr::_M_release\n"; }

// std::timed_mutex calls this, and g++ 12's TSan would take the mutex for unlocked.
extern "C" int pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock,
                                       const timespec* end) noexcept {
  for (timespec now{}; ::pthread_mutex_trylock(mutex) != 0; ::usleep(1000)) {
    ::clock_gettime(clock, &now);
    if (std::tie(now.tv_sec, now.tv_nsec) >= std::tie(end->tv_sec, end->tv_nsec)) return ETIMEDOUT;
  }
  return 0;
}
