#include "core/engine/receipts.hpp"

#include <algorithm>

namespace apr {
namespace {

std::optional<std::string> read_text(const JsonNode& node) {
  return node ? std::optional<std::string>(node.text()) : std::nullopt;
}

std::optional<DeviceKind> read_kind(const JsonNode& node) {
  for (const DeviceKind kind : {DeviceKind::cpu, DeviceKind::gpu}) {
    if (node.text_or("") == name_of(kind)) return kind;
  }
  return std::nullopt;
}

parity::Verdict read_verdict(const JsonNode& node) {
  using Status = parity::Verdict::Status;
  parity::Verdict verdict{.basis = std::string(node["basis"].text_or(""))};
  for (const Status status : {Status::skipped, Status::pass, Status::fail}) {
    if (node["status"].text_or("") == name_of(status)) verdict.status = status;
  }
  if (node["cosine"]) verdict.cosine = node["cosine"].real();
  if (node["positions"]) verdict.positions = node["positions"].whole();
  if (node["threshold"]) verdict.threshold = node["threshold"].real();
  return verdict;
}

}  // namespace

Receipt read_receipt(const JsonNode& backend) {
  return {.requested = read_kind(backend["requested"]),
          .ran = read_kind(backend["ran"]),
          .fell_back = backend["fell_back"] ? std::optional(backend["fell_back"].flag()) : std::nullopt,
          .plugin = read_text(backend["plugin"]),
          .device = read_text(backend["device"]),
          .reason = read_text(backend["reason"]),
          .parity = read_verdict(backend["parity"])};
}

Receipt combine(std::optional<DeviceKind> requested, std::span<const Receipt> completions) {
  const auto on_cpu = std::ranges::find(completions, std::optional(DeviceKind::cpu), &Receipt::ran);
  const bool all_on_gpu = !completions.empty() && std::ranges::all_of(completions, [](const Receipt& each) {
    return each.ran == DeviceKind::gpu;
  });
  if (on_cpu == completions.end() && !all_on_gpu) {
    Receipt unknown{.requested = requested};
    if (!completions.empty()) unknown.parity.basis = "not every completion reported where it ran";
    return unknown;
  }

  Receipt all = all_on_gpu ? completions.front() : *on_cpu;
  all.requested = requested;
  for (const Receipt& each : completions) {
    if (each.ran != all.ran) continue;
    if (each.plugin != all.plugin) all.plugin.reset();
    if (each.device != all.device) all.device.reset();
    if (each.fell_back.value_or(false)) all.fell_back = true;
    if (!all.reason) all.reason = each.reason;
  }
  return all;
}

}  // namespace apr
