// Loaded kernels, and a stream to put launches and copies on. Every call needs the context to be current.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "plugins/cuda/gpu.hpp"

namespace apr::cuda {

// The code of one .cu file, embedded by apr_embed_kernels().
struct Fatbin {
  const void* image;
  std::vector<const char*> kernels;
};

class Kernels {
 public:
  // Loads every kernel now, so that none takes memory or time in the middle of a run.
  Kernels(const Gpu& gpu, std::span<const Fatbin> fatbins);

  CUfunction operator[](std::string_view name) const { return functions_.at(name); }

 private:
  std::vector<Owned<CUmodule>> modules_;
  std::map<std::string_view, CUfunction> functions_;
};

struct Geometry {
  struct Grid {
    int x, y = 1, z = 1;
  } grid;
  int threads;
  size_t shared_bytes = 0;
};

class Queue {
 public:
  Queue(const Gpu& gpu, const Kernels& kernels);
  Queue(const Queue&) = delete;
  ~Queue();  // waits, so declare it after the memory that its work uses

  void launch(const char* kernel, const Geometry& geometry, void* arguments, size_t argument_bytes) const;

  // Host memory must be pinned, and left alone until wait() returns.
  void upload(void* to, const void* from, size_t bytes) const;
  void download(void* to, const void* from, size_t bytes) const;
  void copy(void* to, const void* from, size_t bytes) const;
  void clear(void* to, size_t bytes) const;

  // Records what `enqueue` puts on this queue, without running it.
  Owned<CUgraphExec> record(const std::function<void()>& enqueue) const;
  void replay(const Owned<CUgraphExec>& graph) const;

  void wait() const;

 private:
  const Gpu& gpu_;
  const Kernels& kernels_;
  Owned<CUstream> stream_;
};

}  // namespace apr::cuda
