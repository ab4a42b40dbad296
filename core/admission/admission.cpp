#include "core/admission/admission.hpp"

#include <algorithm>
#include <cctype>

#include <fmt/format.h>

#include "core/base/units.hpp"

namespace apr {
namespace {

using Status = InstalledPlugin::Status;

// The checks after the first, in order.
enum class Check { architecture, types, library, device, plan, fit };

// One plugin's answer.
struct Attempt {
  Check reached;
  std::variant<Sizing, Refusal> outcome;
};

std::string upper_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return text;
}

// GGUF also carries things that go with a model and are not one.
void require_model(const gguf::File& file) {
  struct Companion {
    std::string_view key, value, what;
  };
  constexpr Companion kCompanions[] = {
      {"general.architecture", "clip", "a vision or audio projector (mmproj) for a multimodal model"},
      {"general.type", "mmproj", "a vision or audio projector (mmproj) for a multimodal model"},
      {"general.type", "adapter", "a LoRA adapter for a base model"},
      {"general.type", "imatrix", "an importance matrix for quantizing a model"},
  };
  const auto reject = [&](std::string_view what) {
    fail(ErrorKind::invalid_input, "'{}' is {}; give the model's own GGUF file.", file.path().string(), what);
  };
  for (const Companion& companion : kCompanions) {
    if (file.metadata().string(companion.key) == companion.value) reject(companion.what);
  }
  if (file.architecture().empty()) reject("a GGUF file that names no architecture");
  if (file.tensors().empty()) reject("a vocabulary with no weights");
}

std::vector<const InstalledPlugin*> candidates(const Catalog& catalog, const BackendRequest& request) {
  std::vector<const InstalledPlugin*> found;
  for (const InstalledPlugin& plugin : catalog.plugins) {
    if (!plugin.manifest || plugin.status == Status::shadowed) continue;
    const Manifest& manifest = *plugin.manifest;
    if (request.kind.value_or(manifest.device_kind) == manifest.device_kind &&
        request.family.value_or(manifest.family) == manifest.family &&
        request.plugin.value_or(manifest.id) == manifest.id) {
      found.push_back(&plugin);
    }
  }
  std::ranges::stable_sort(found, std::greater{}, [](const InstalledPlugin* plugin) {
    return std::pair(plugin->manifest->device_kind == DeviceKind::gpu, plugin->manifest->priority);
  });
  return found;
}

Refusal nothing_installed(const Catalog& catalog, const BackendRequest& request) {
  std::string wanted = request.kind ? upper_case(std::string(name_of(*request.kind))) + " plugin" : "plugin";
  if (request.family) wanted += fmt::format(" of the family '{}'", *request.family);
  if (request.plugin) wanted += fmt::format(" with the id '{}'", *request.plugin);

  std::vector<std::string> searched;
  for (const std::filesystem::path& folder : catalog.search_path) searched.push_back("'" + folder.string() + "'");
  const std::string cause = fmt::format("no {} is installed in {}.", wanted, fmt::join(searched, " or "));
  for (const InstalledPlugin& plugin : catalog.plugins) {
    if (plugin.manifest) continue;
    return {ErrorKind::no_plugin,
            fmt::format("{} The one in '{}' cannot be read: {}", cause, plugin.folder.string(), plugin.reason),
            "Repair it or install another"};
  }
  return {ErrorKind::no_plugin, cause, "Install one"};
}

// Checks 2 to 7, for one model and one request.
class Examiner {
 public:
  Examiner(const gguf::File& file, const AdmissionRequest& request, const HostMemory& host)
      : file_(file), view_(file), request_(request), host_(host) {}

  Attempt examine(const InstalledPlugin& installed) const {
    Check check = Check::architecture;
    try {
      require_architecture(*installed.manifest);
      check = Check::types;
      require_types(*installed.manifest);
      check = Check::library;
      const Plugin plugin(installed);
      check = Check::device;
      const std::vector<Device> devices = usable_devices(plugin);
      check = Check::plan;
      return {Check::fit, place(plugin, devices)};
    } catch (const Error& error) {
      if (!is_refusal(error.kind())) throw;
      return {check, Refusal{error.kind(), error.what(), advice_after(check, *installed.manifest)}};
    }
  }

 private:
  const Manifest::Decline* decline_of(const Manifest& manifest) const {
    const auto found = std::ranges::find(manifest.declines, file_.architecture(), &Manifest::Decline::architecture);
    return found == manifest.declines.end() ? nullptr : &*found;
  }

  void require_architecture(const Manifest& manifest) const {
    if (manifest.claims_architecture(file_.architecture())) return;
    const std::string family = upper_case(manifest.family);
    std::string detail = fmt::format("runs {}", fmt::join(manifest.architectures, ", "));
    if (const Manifest::Decline* decline = decline_of(manifest)) {
      const std::string_view reason =
          std::string_view(decline->reason).substr(0, decline->reason.find_last_not_of('.') + 1);
      detail = fmt::format("does not support it on {} ({})", family, reason);
      if (!decline->provider.empty()) {
        detail += fmt::format(", and the {} plugin{}{} does", decline->provider,
                              decline->provider_version.empty() ? "" : " ", decline->provider_version);
      }
      if (!decline->link.empty()) detail += fmt::format(" (see {})", decline->link);
    }
    fail(ErrorKind::unsupported, "no {} forward for architecture '{}': the {} plugin {} {}.", family,
         file_.architecture(), manifest.id, manifest.version, detail);
  }

  void require_types(const Manifest& manifest) const {
    for (const gguf::Tensor& tensor : file_.tensors()) {
      std::string type = sdk::type_name(tensor.type);
      for (const Manifest::TensorType& declared : manifest.tensor_types) {
        if (declared.id != static_cast<uint32_t>(tensor.type)) continue;
        type = declared.name;
        if (tensor.values() / declared.block_values <= tensor.bytes / declared.block_bytes) continue;
        fail(ErrorKind::invalid_input, "'{}' is truncated in tensor '{}'; download it again.", file_.path().string(),
             tensor.name);
      }
      if (manifest.claims_type(type)) continue;
      fail(ErrorKind::unsupported, "tensor '{}' has the type {}, and the {} plugin {} reads only {}.", tensor.name,
           type, manifest.id, manifest.version, fmt::join(manifest.quant_types, ", "));
    }
  }

  std::vector<Device> usable_devices(const Plugin& plugin) const {
    const Manifest& manifest = plugin.manifest();
    std::vector<Device> devices = plugin.devices();
    if (const std::optional<uint32_t> index = request_.backend.device) {
      if (*index >= devices.size()) {
        const std::string& driver = devices.front().driver;  // may tell of a setting that hides devices
        fail(ErrorKind::no_device, "there is no device {}: the {} plugin has {}, numbered from 0{}.", *index,
             manifest.id, devices.size(), driver.empty() ? "" : " (" + driver + ")");
      }
      devices = {devices[*index]};
    }
    for (Device& device : devices) {
      if (device.kind() == manifest.device_kind) continue;
      device.unusable = fmt::format("the {} plugin claims a {}, but its device '{}' is not one.", manifest.id,
                                    upper_case(std::string(name_of(manifest.device_kind))), device.name);
    }
    const std::string first_reason = devices.front().unusable;
    std::erase_if(devices, [](const Device& device) { return !device.unusable.empty(); });
    if (devices.empty()) throw Error(ErrorKind::no_device, first_reason + (first_reason.ends_with('.') ? "" : "."));
    return devices;
  }

  Sizing size(const Plugin& plugin, const Device& device, uint32_t context_length) const {
    SessionConfig config = request_.session;
    config.device_id = device.id;
    config.context_length = context_length;
    const bool automatic = request_.speculation == Speculation::automatic;
    const bool pays = std::ranges::count(plugin.manifest().features, "speculation") != 0;
    if (request_.speculation == Speculation::on || (automatic && pays)) config.max_tentative = kMaxGuesses;
    Plan plan = plugin.plan(view_, config);
    if (automatic && pays && plan.limits.is_recurrent) {
      config.max_tentative = 0;
      plan = plugin.plan(view_, config);
    }
    for (size_t pool = 0; pool < request_.beside.size(); ++pool) {
      plan.memory.emplace_back(request_.beside[pool].use).device_id = pool == 0 ? device.id : "";
    }
    return {plugin, device, config, plan.limits, budgets_for(plan, device, host_, request_.reserve)};
  }

  uint32_t largest_context(const Sizing& asked) const {
    uint32_t fits = 0;
    uint32_t too_long = trained_context(file_).value_or(asked.config.context_length) + 1;
    while (too_long - fits > 1) {
      const uint32_t middle = fits + (too_long - fits) / 2;
      try {
        (size(asked.plugin, asked.device, middle).fits() ? fits : too_long) = middle;
      } catch (const Error&) {
        too_long = middle;
      }
    }
    return fits;
  }

  // The first device that the plan fits, or the refusal of the first device.
  std::variant<Sizing, Refusal> place(const Plugin& plugin, const std::vector<Device>& devices) const {
    const uint32_t standard = std::min(kDefaultContextLength, trained_context(file_).value_or(kDefaultContextLength));
    const uint32_t context = request_.session.context_length != 0 ? request_.session.context_length : standard;
    for (const Device& device : devices) {
      Sizing sizing = size(plugin, device, context);
      if (!sizing.fits()) continue;
      if (request_.find_largest_context) sizing.largest_context = largest_context(sizing);
      return sizing;
    }
    Sizing sizing = size(plugin, devices.front(), context);
    sizing.largest_context = largest_context(sizing);
    return does_not_fit(std::move(sizing));
  }

  static Refusal does_not_fit(Sizing sizing) {
    const Budget& budget = *std::ranges::find_if_not(sizing.budgets, &Budget::fits);
    const bool busy = budget.required() <= budget.total;
    const std::string cause = fmt::format(
        "capacity refused on {} at a context of {} tokens: {}. {}", budget.pool, sizing.config.context_length,
        budget.sum(),
        busy ? "The memory is there, but it is busy now." : "It never fits there, even with nothing else running.");
    std::string advice = busy ? "Stop what else is using it, or use " : "Use ";
    advice += sizing.largest_context > 0U ? fmt::format("--context-length {} or less", *sizing.largest_context)
                                          : "a smaller model or quantization";
    return {ErrorKind::capacity, cause, advice, std::move(sizing)};
  }

  std::string advice_after(Check failed, const Manifest& manifest) const {
    const Manifest::Decline* decline = decline_of(manifest);
    switch (failed) {
      case Check::architecture:
        return decline && !decline->provider.empty() ? fmt::format("Install the {} plugin", decline->provider)
                                                     : "Install a plugin that claims it";
      case Check::types: return "Use another quantization of the model, such as Q4_K_M or Q8_0";
      case Check::library: return "Run 'apr plugins list' to see what is installed";
      case Check::device: return "Run 'apr devices' to see what there is";
      default: return "Use a model or options without it";
    }
  }

  const gguf::File& file_;
  ModelView view_;
  const AdmissionRequest& request_;
  const HostMemory& host_;
};

// Whether to offer --cpu, judged from manifests alone: a GPU request never opens a CPU plugin.
bool cpu_could_run(const gguf::File& file, const Catalog& catalog, const Refusal& refusal, const HostMemory& host) {
  const uint64_t needed = refusal.sizing ? std::max(refusal.sizing->budgets[0].use.total(), file.file_bytes()) : 0;
  if (refusal.sizing && needed + 512 * kMiB > host.available) return false;
  if (refusal.sizing && refusal.sizing->device.memory_model == MemoryModel::unified) return false;
  return std::ranges::any_of(candidates(catalog, {.kind = DeviceKind::cpu}), [&](const InstalledPlugin* plugin) {
    const Manifest& manifest = *plugin->manifest;
    return plugin->status == Status::ok && manifest.claims_architecture(file.architecture()) &&
           std::ranges::all_of(file.tensors(),
                               [&](const auto& each) { return manifest.claims_type(sdk::type_name(each.type)); });
  });
}

// The draft model takes the same checks, within the main model's family, and must fit beside it.
Admission with_draft(Placement placement, const AdmissionRequest& request, const HostMemory& host) {
  // Files pad their vocabularies differently, so only the ids that both have are compared.
  const auto spellings = [](const gguf::File& file) { return file.metadata().strings("tokenizer.ggml.tokens"); };
  const auto ours = std::ranges::mismatch(spellings(*placement.file), spellings(*request.draft)).in1;
  const size_t same = ours - spellings(*placement.file).begin();
  if (same == 0 || same < spellings(*placement.file).size() * 9 / 10) {
    fail(ErrorKind::invalid_input,
         "the draft '{}' has another vocabulary than the model; use a smaller model of its family.",
         request.draft->path().string());
  }
  const Sizing& sizing = placement.sizing;
  const AdmissionRequest beside{
      .backend = {.family = sizing.plugin.manifest().family, .device = request.backend.device},
      .session = {.context_length = sizing.config.context_length,
                  .checkpoint_count = 1,
                  .threads = sizing.config.threads},
      .reserve = request.reserve,
      .beside = sizing.budgets};
  Admission draft = admit(request.draft, placement.catalog, beside, host);
  if (Refusal* refusal = std::get_if<Refusal>(&draft)) {
    refusal->cause = "with the draft model, " + refusal->cause;
    refusal->advice = "Drop --draft, or use a smaller or another draft model";
    return draft;
  }
  placement.draft = std::make_shared<const Placement>(std::get<Placement>(std::move(draft)));
  return placement;
}

}  // namespace

std::optional<DeviceKind> BackendRequest::resolved_kind(const Catalog& catalog) const {
  if (kind || (!family && !plugin)) return kind;
  const std::vector<const InstalledPlugin*> allowed = candidates(catalog, *this);
  if (!allowed.empty()) return allowed.front()->manifest->device_kind;
  return family == "cpu" || plugin == "cpu" ? DeviceKind::cpu : DeviceKind::gpu;
}

bool Sizing::fits() const { return std::ranges::all_of(budgets, &Budget::fits); }

Error Refusal::error() const {
  return {kind, fmt::format("{} This is a refusal, not a fallback: nothing was loaded. {}.", cause, advice)};
}

std::optional<uint32_t> trained_context(const gguf::File& file) {
  const int64_t length = file.metadata().integer(fmt::format("{}.context_length", file.architecture())).value_or(0);
  return length > 0 ? std::optional(static_cast<uint32_t>(std::min<int64_t>(length, kMaxContextLength))) : std::nullopt;
}

Admission admit(std::shared_ptr<const gguf::File> file, const Catalog& catalog, const AdmissionRequest& request,
                const HostMemory& host) {
  require_model(*file);
  BackendRequest allowed = request.backend;
  allowed.kind = allowed.resolved_kind(catalog);

  const Examiner examiner(*file, request, host);
  std::optional<Attempt> furthest;
  std::optional<std::string> gpu_refusal;
  for (const InstalledPlugin* plugin : candidates(catalog, allowed)) {
    Attempt attempt = examiner.examine(*plugin);
    if (Sizing* sizing = std::get_if<Sizing>(&attempt.outcome)) {
      Placement placement(std::move(file), std::move(*sizing));
      placement.requested = allowed.kind;
      placement.parity_check = request.parity_check;
      placement.catalog = catalog;
      if (placement.sizing.device.kind() == DeviceKind::cpu) placement.fallback_reason = gpu_refusal;
      return request.draft ? with_draft(std::move(placement), request, host) : std::move(placement);
    }
    if (furthest && attempt.reached <= furthest->reached) continue;
    if (plugin->manifest->device_kind == DeviceKind::gpu) gpu_refusal = std::get<Refusal>(attempt.outcome).cause;
    furthest = std::move(attempt);
  }

  Refusal refusal =
      furthest ? std::get<Refusal>(std::move(furthest->outcome)) : nothing_installed(catalog, request.backend);
  if (allowed.kind == DeviceKind::gpu && cpu_could_run(*file, catalog, refusal, host)) {
    refusal.advice += ", or pass --cpu to run on the CPU";
  }
  return refusal;
}

}  // namespace apr
