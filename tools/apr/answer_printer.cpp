#include "tools/apr/answer_printer.hpp"

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>
#include <unistd.h>

#include "core/base/files.hpp"
#include "core/base/log.hpp"
#include "core/base/utf8.hpp"

namespace apr::cli {
namespace {

void append(AnswerText& to, const AnswerText& more) {
  to.reasoning += more.reasoning;
  to.content += more.content;
}

// A model's words must not drive the terminal. Files and pipes get them unchanged.
std::string safe_for(int descriptor, std::string_view text) {
  if (!isatty(descriptor)) return std::string(text);
  std::string safe;
  while (!text.empty()) {
    const size_t size = text.find_first_of("\n\t");
    safe += size == 0 ? std::string(1, text[0]) : utf8::printable(text.substr(0, size));
    text.remove_prefix(std::clamp<size_t>(size, 1, text.size()));
  }
  return safe;
}

void write_dimmed(const std::string& text) {
  const bool styled = isatty(STDERR_FILENO) && !environment("NO_COLOR") && environment("TERM") != "dumb";
  write_all(STDERR_FILENO, styled ? "\x1b[2m" + text + "\x1b[0m" : text, "standard error");
}

}  // namespace

AnswerPrinter::AnswerPrinter(Call& call, const Tokenizer& tokenizer, const AnswerOptions& options)
    : call_(call),
      tokenizer_(tokenizer),
      form_(options.form),
      text_(options.stop_strings),
      splitter_(options.splitter) {}

bool AnswerPrinter::add(Token token, bool last) {
  AnswerText part = split(text_.push(tokenizer_.piece(token)));
  if (last || text_.stopped()) append(part, flush());
  show(token, part);
  return !text_.stopped();
}

const AnswerText& AnswerPrinter::finish() {
  if (const AnswerText rest = flush(); !rest.content.empty() || !rest.reasoning.empty()) show(std::nullopt, rest);
  end_reasoning_line();
  if (form_ == AnswerOptions::Form::text && !whole_.content.ends_with('\n')) call_.write("\n");
  return whole_;
}

AnswerText AnswerPrinter::split(const std::string& text) {
  return splitter_ ? splitter_->push(text) : AnswerText{.content = text};
}

AnswerText AnswerPrinter::flush() {
  if (std::exchange(flushed_, true)) return {};
  AnswerText rest = split(text_.finish());
  if (splitter_) append(rest, splitter_->finish());
  return rest;
}

// With no token, `part` is text that was held back until the answer ended.
void AnswerPrinter::show(std::optional<Token> token, const AnswerText& part) {
  append(whole_, part);
  if (form_ == AnswerOptions::Form::text) show_text(part);
  if (form_ != AnswerOptions::Form::events) return;
  Json event = {{"event", "token"}, {"index", events_++}, {"token_id", or_null(token)}, {"text", part.content}};
  if (!part.reasoning.empty()) event["reasoning"] = part.reasoning;
  call_.write(dump_json(event) + "\n");
}

void AnswerPrinter::show_text(const AnswerText& part) {
  if (!part.reasoning.empty() && log::enabled(log::Level::info)) {
    write_dimmed(safe_for(STDERR_FILENO, part.reasoning));
    reasoning_shown_ = true;
  }
  if (part.content.empty()) return;
  end_reasoning_line();
  call_.write(safe_for(STDOUT_FILENO, part.content));
}

void AnswerPrinter::end_reasoning_line() {
  if (std::exchange(reasoning_shown_, false)) write_all(STDERR_FILENO, "\n", "standard error");
}

}  // namespace apr::cli
