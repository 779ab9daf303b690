// The page's data is a set of tables. Each column is deflated on its own and
// streamed as base64, so that no name is ever part of the markup.
// page/data.js reads them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <type_traits>

#include "lib/report/output.h"

struct z_stream_s;

namespace gpuprof::report::viewer {

std::string base64(std::string_view bytes);

class ColumnWriter {
 public:
  ColumnWriter(Output& output, std::string_view table, std::string_view column,
               std::string_view type, bool deltas);

  void add_number(std::int64_t value);
  void add_text(std::string_view text);  // It is made printable.
  void finish();

 private:
  void compress(int flush);

  Output& output_;
  std::unique_ptr<z_stream_s, void (*)(z_stream_s*)> stream_;
  bool deltas_;
  std::uint64_t previous_ = 0;
  std::string plain_;
  std::string deflated_;
};

template <typename Rows>
class Table {
 public:
  Table(Output& output, std::string_view name, const Rows& rows)
      : output_(output), name_(name), rows_(rows) {}

  // `field` gives a row's text, integer or enumerator.
  template <typename Field>
  Table& column(std::string_view name, const Field& field,
                bool deltas = false) {
    using Value = std::remove_cvref_t<
        std::invoke_result_t<Field, const typename Rows::value_type&>>;
    constexpr bool kIsText = std::is_convertible_v<Value, std::string_view>;
    const char* number = sizeof(Value) <= 4 ? "int32" : "float64";
    ColumnWriter writer(output_, name_, name, kIsText ? "text" : number,
                        deltas);
    for (const auto& row : rows_) {
      if constexpr (kIsText) {
        writer.add_text(std::invoke(field, row));
      } else {
        writer.add_number(static_cast<std::int64_t>(std::invoke(field, row)));
      }
    }
    writer.finish();
    return *this;
  }

  // For numbers that lie close to the row's before.
  template <typename Field>
  Table& rising_column(std::string_view name, const Field& field) {
    return column(name, field, true);
  }

 private:
  Output& output_;
  std::string_view name_;
  const Rows& rows_;
};

}  // namespace gpuprof::report::viewer
