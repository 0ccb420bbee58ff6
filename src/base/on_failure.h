#pragma once

#include <exception>
#include <utility>

namespace dsec {

// Undoes unfinished work when an exception leaves the scope. If the undoing fails too, the first
// error is the one to report, and the next start of the node sweeps up the rest.
template <typename Undo>
class OnFailure {
 public:
  explicit OnFailure(Undo undo) : undo_(std::move(undo)) {}
  OnFailure(const OnFailure&) = delete;
  OnFailure& operator=(const OnFailure&) = delete;
  ~OnFailure() {
    if (std::uncaught_exceptions() == exceptions_) return;
    try {
      undo_();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    }
  }

 private:
  Undo undo_;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace dsec
