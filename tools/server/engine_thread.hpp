// Lets any thread hand requests to the engine, which schedules them itself.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "core/engine/engine.hpp"

namespace apr::server {

class EngineThread {
 public:
  // Ends with one call, of request.on_finish or of on_halt. The prompt must have passed check_prompt().
  struct Work {
    Request request;
    std::function<bool()> abandoned;  // polled before each step
    std::function<void(const Error&)> on_halt;
  };

  // The engine is this object's alone while it lives.
  explicit EngineThread(Engine& engine);
  ~EngineThread();

  void submit(Work work);

  // Gives up all work, now and to come, after the step in progress. A step that fails does the same.
  void halt(const Error& reason);
  std::optional<Error> halted() const;

  // As of the latest step.
  EngineLoad load() const;

 private:
  void run();
  bool take_arrivals();

  Engine& engine_;
  std::map<Engine::RequestId, Work> active_;  // for the thread only; the requests have moved to the engine

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Work> arrivals_;
  std::optional<Error> halted_;
  EngineLoad load_;

  std::thread thread_;
};

}  // namespace apr::server
