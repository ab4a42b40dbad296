#include "core/jinja/print.hpp"

#include <algorithm>
#include <cmath>

#include <utf8proc.h>

#include "core/jinja/budget.hpp"
#include "core/jinja/operators.hpp"
#include "core/jinja/strings.hpp"

namespace apr::jinja {
namespace {

std::string format_real(double real) {
  std::string digits = fmt::format("{}", real);  // the shortest that reads back the same, as in Python
  if (digits.find_first_of(".en") == std::string::npos) digits += ".0";
  return digits;
}

// The letter after the backslash, if `code` is among `codes`; else 0.
char short_escape(char32_t code, std::u32string_view codes, std::string_view letters) {
  const size_t found = codes.find(code);
  return found == kNotFound ? '\0' : letters[found];
}

bool is_printable(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

void represent_string(const Text& text, Text& out) {
  const bool only_apostrophes = text.view().find('\'') != kNotFound && text.view().find('"') == kNotFound;
  const std::string_view quote = only_apostrophes ? "\"" : "'";
  const auto escape = [&](char32_t code, std::string_view bytes, std::string& escaped) {
    if (const char letter = bytes == quote ? quote[0] : short_escape(code, U"\\\n\r\t", "\\nrt")) {
      escaped += {'\\', letter};
    } else if (is_printable(code)) {
      escaped += bytes;
    } else {
      const int width = code < 0x100 ? 0 : code < 0x10000 ? 1 : 2;
      escaped += fmt::format("\\{}{:0{}x}", "xuU"[width], static_cast<uint32_t>(code), 2 << width);
    }
  };
  out.append(quote).append(map_characters(text, escape)).append(quote);
}

// Appends repr(value).
void represent(const Value& value, Text& out) {
  Budget::step();
  if (value.is<Text>()) {
    represent_string(value.text(), out);
  } else if (const auto* sequence = value.get<Sequence>(); sequence && sequence->shape != Shape::generator) {
    const bool tuple = sequence->shape == Shape::tuple;
    out.append(tuple ? "(" : "[");
    for (const Value& item : sequence->items) represent(item, out.append(&item == sequence->items.data() ? "" : ", "));
    out.append(!tuple ? "]" : sequence->items.size() == 1 ? ",)" : ")");
  } else if (const auto* dict = value.get<Dict>()) {
    out.append("{");
    for (const auto& entry : *dict) {
      represent(entry.first, out.append(&entry == dict->data() ? "" : ", "));
      represent(entry.second, out.append(": "));
    }
    out.append("}");
  } else if (value.is_absent()) {
    out.append(value.is<None>() ? "None" : "Undefined");
  } else if (value.is<bool>()) {
    out.append(value.truthy() ? "True" : "False");
  } else if (value.is_number()) {
    out.append(value.is_whole() ? std::to_string(value.integer()) : format_real(value.real()));
  } else {
    value.mismatch("something printable");
  }
}

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, Text& out) : style_(style), out_(out) {}

  void write(const Value& value) {
    Budget::step();
    if (value.is<Text>()) {
      write_string(value.text());
    } else if (const auto* sequence = value.get<Sequence>(); sequence && sequence->shape != Shape::generator) {
      write_all("[", sequence->items, "]");
    } else if (value.is<Dict>() && style_.sort_keys) {
      Dict sorted = value.dict();
      std::stable_sort(sorted.begin(), sorted.end(),
                       [](const auto& a, const auto& b) { return less(a.first, b.first); });
      write_all("{", sorted, "}");
    } else if (value.is<Dict>()) {
      write_all("{", value.dict(), "}");
    } else {
      out_.append(scalar(value));
    }
  }

 private:
  static std::string scalar(const Value& value) {
    if (value.is<None>()) return "null";
    if (value.is<bool>()) return value.truthy() ? "true" : "false";
    if (value.is_whole()) return std::to_string(value.integer());
    if (!value.is_number()) value.mismatch("something that JSON can hold");
    if (std::isfinite(value.real())) return format_real(value.real());
    return std::isnan(value.real()) ? "NaN" : value.real() < 0 ? "-Infinity" : "Infinity";
  }

  void write(const Dict::value_type& entry) {
    if (entry.first.is<Text>()) {
      write_string(entry.first.text());
    } else {
      write_string(Text(scalar(entry.first)));
    }
    out_.append(style_.colon);
    write(entry.second);
  }

  template <class Items>
  void write_all(std::string_view open, const Items& items, std::string_view close) {
    out_.append(open);
    ++level_;
    for (const auto& item : items) {
      if (&item != items.data()) out_.append(style_.comma);
      start_line();
      write(item);
    }
    --level_;
    if (!items.empty()) start_line();
    out_.append(close);
  }

  void start_line() {
    if (!style_.indent) return;
    Budget::step(level_);
    out_.append("\n");
    for (int i = 0; i < level_; ++i) out_.append(*style_.indent);
  }

  void write_string(const Text& text) {
    const auto escape = [&](uint32_t code, std::string_view bytes, std::string& escaped) {
      if (const char letter = short_escape(code, U"\"\\\n\r\t\b\f", "\"\\nrtbf")) {
        escaped += {'\\', letter};
      } else if (code >= 0x20 && (code < 0x7f || !style_.ascii)) {
        escaped += bytes;
      } else if (code < 0x10000) {
        escaped += fmt::format("\\u{:04x}", code);
      } else {
        escaped += fmt::format("\\u{:04x}\\u{:04x}", 0xd800 + ((code - 0x10000) >> 10), 0xdc00 + (code & 0x3ff));
      }
    };
    out_.append("\"").append(map_characters(text, escape)).append("\"");
  }

  const JsonStyle& style_;
  Text& out_;
  int level_ = 0;
};

}  // namespace

void print(const Value& value, Text& out) {
  if (value.is<Text>()) {
    out.append(value.text());
  } else if (!value.is<Undefined>()) {
    represent(value, out);
  }
}

Value to_string(const Value& value) {
  if (value.is<Text>()) return value;
  Text text;
  print(value, text);
  return text;
}

Text to_json(const Value& value, const JsonStyle& style) {
  Text out;
  JsonWriter(style, out).write(value);
  return out;
}

Value escape_html(const Value& value) {
  if (value.is_markup()) return value;
  const auto escape = [](char32_t code, std::string_view bytes, std::string& escaped) {
    constexpr std::string_view kEntities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    const size_t found = std::u32string_view(U"&<>'\"").find(code);
    escaped += found == kNotFound ? bytes : kEntities[found];
  };
  return Value(map_characters(to_string(value).text(), escape)).as_markup();
}

}  // namespace apr::jinja
