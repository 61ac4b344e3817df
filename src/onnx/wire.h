#pragma once

#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

namespace ortolan::engine {

// The fields of one protobuf message. Each reader takes the current field only if its number and wire type both match.
class Message {
 public:
  explicit Message(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  // Moves to the next field, past the current one if no reader took it.
  bool next() {
    if (is_pending_) reader_.skip();
    return is_pending_ = reader_.next();
  }

  bool read(uint32_t field, std::string_view& bytes) {
    if (!take(field, protozero::pbf_wire_type::length_delimited)) return false;
    const protozero::data_view view = reader_.get_view();
    bytes = {view.data(), view.size()};
    return true;
  }

  bool read(uint32_t field, std::string& text) {
    std::string_view bytes;
    if (!read(field, bytes)) return false;
    text = bytes;
    return true;
  }

  bool read(uint32_t field, int64_t& number) {
    if (!take(field, protozero::pbf_wire_type::varint)) return false;
    number = reader_.get_int64();
    return true;
  }

  bool read(uint32_t field, float& number) {
    if (!take(field, protozero::pbf_wire_type::fixed32)) return false;
    number = reader_.get_float();
    return true;
  }

  bool read(uint32_t field, double& number) {
    if (!take(field, protozero::pbf_wire_type::fixed64)) return false;
    number = reader_.get_double();
    return true;
  }

  // A repeated field. Numbers may come one by one or packed.
  template <class T>
  bool read(uint32_t field, std::vector<T>& items) {
    if (T item{}; read(field, item)) {
      items.push_back(std::move(item));
      return true;
    }
    if (!take(field, protozero::pbf_wire_type::length_delimited)) return false;
    const auto append = [&](const auto& packed) { items.insert(items.end(), packed.begin(), packed.end()); };
    if constexpr (std::is_same_v<T, int64_t>) append(reader_.get_packed_int64());
    if constexpr (std::is_same_v<T, float>) append(reader_.get_packed_float());
    if constexpr (std::is_same_v<T, double>) append(reader_.get_packed_double());
    return true;
  }

 private:
  bool take(uint32_t field, protozero::pbf_wire_type type) {
    if (!is_pending_ || reader_.tag() != field || reader_.wire_type() != type) return false;
    is_pending_ = false;
    return true;
  }

  protozero::pbf_reader reader_;
  bool is_pending_ = false;
};

// A StringStringEntryProto.
inline std::pair<std::string, std::string> read_entry(std::string_view bytes) {
  std::pair<std::string, std::string> entry;
  for (Message fields(bytes); fields.next();) fields.read(1, entry.first) || fields.read(2, entry.second);
  return entry;
}

}  // namespace ortolan::engine
