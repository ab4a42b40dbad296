#pragma once

#include <string>

#include <cuda.h>

namespace apr::sim {

// Thrown inside the simulated driver, and turned into the call's result. A complaint, if there is one, is printed: it
// marks a mistake by the caller, as opposed to something that can happen to a correct program.
struct Failure {
  CUresult result;
  std::string complaint;
};

inline void require(bool condition, CUresult result, const char* complaint) {
  if (!condition) throw Failure{result, complaint};
}

}  // namespace apr::sim
