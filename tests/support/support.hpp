// What most C++ tests need: scratch files, the optional test data, and a check of errors.
#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string_view>

#include <gtest/gtest.h>

#include "core/base/error.hpp"

namespace apr::test {

// A new folder, removed with its contents at the end of the scope.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }

  // Creates the folders on the way. Returns the file's path.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

// $APR_TEST_DATA. A test that needs it skips when it is unset.
std::optional<std::filesystem::path> test_data();

// Succeeds if `action` throws an Error of that kind whose message has every fragment.
testing::AssertionResult fails_with(ErrorKind kind, std::initializer_list<std::string_view> fragments,
                                    const std::function<void()>& action);

}  // namespace apr::test
