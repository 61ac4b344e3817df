// Changes one field of a protobuf message and repairs the lengths around it. Plain mutations would mostly test the
// reader.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <random>
#include <vector>

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t room);

namespace {

using protozero::pbf_wire_type;

struct Field {
  uint32_t tag;
  pbf_wire_type type;
  int64_t number = 0;
  std::string bytes = {};
};

using Fields = std::vector<Field>;

// Empty unless the bytes are a message.
Fields parse(std::string_view bytes) try {
  Fields fields;
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    Field& field = fields.emplace_back(Field{reader.tag(), reader.wire_type()});
    if (field.tag > 25 || field.type == pbf_wire_type::fixed64) return {};
    if (field.type == pbf_wire_type::length_delimited) {
      field.bytes = reader.get_bytes();
    } else {
      field.number = field.type == pbf_wire_type::varint ? reader.get_int64() : reader.get_fixed32();
    }
  }
  return fields;
} catch (const protozero::exception&) {
  return {};
}

std::string serialize(const Fields& fields) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const auto& [tag, type, number, content] : fields) {
    if (type == pbf_wire_type::length_delimited) writer.add_bytes(tag, content);
    if (type == pbf_wire_type::varint) writer.add_int64(tag, number);
    if (type == pbf_wire_type::fixed32) writer.add_fixed32(tag, number);
  }
  return bytes;
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  bool chance(unsigned one_in) { return random_() % one_in == 0; }

  // A field may be replaced by one from the same place in `donor`.
  std::string mutate(Fields fields, const Fields& donor) {
    const size_t place = pick_place(fields);
    Field field = fields[place];
    Fields alike;
    std::ranges::copy_if(donor, std::back_inserter(alike), [&](const Field& other) { return other.tag == field.tag; });
    const Field other = alike.empty() ? field : alike[random_() % alike.size()];
    if (const Fields inner = parse(field.bytes); !inner.empty() && (field.bytes.size() > 100 || !chance(6))) {
      fields[place].bytes = mutate(inner, parse(other.bytes));
    } else if (chance(8)) {
      fields.erase(fields.begin() + place);
    } else if (chance(5)) {
      fields.insert(fields.begin() + place, donor.empty() || chance(2) ? other : donor[random_() % donor.size()]);
    } else {
      fields[place] = chance(4) ? other : changed(std::move(field));
    }
    return serialize(fields);
  }

 private:
  // Long fields hold the most, so of two the longer wins.
  size_t pick_place(const Fields& fields) {
    const size_t a = random_() % fields.size();
    const size_t b = random_() % fields.size();
    const size_t longest =
        std::ranges::max_element(fields, {}, [](const Field& field) { return field.bytes.size(); }) - fields.begin();
    const bool is_wrapper = fields.size() <= 4 && fields[longest].bytes.size() > 60;
    return is_wrapper && !chance(6) ? longest : fields[a].bytes.size() >= fields[b].bytes.size() || chance(2) ? a : b;
  }

  int64_t awkward_integer(int64_t old) {
    if (chance(3)) return static_cast<int64_t>(static_cast<uint64_t>(old) + random_() % 5 - 2);
    if (!chance(3)) return static_cast<int64_t>(random_() % (chance(2) ? 6 : 30)) - 2;
    const uint64_t power =
        (uint64_t{1} << std::array{8, 12, 16, 20, 24, 31, 32, 40, 47, 62, 63}[random_() % 11]) - random_() % 2;
    return static_cast<int64_t>(chance(3) ? -power : power);
  }

  Field changed(Field field) {
    constexpr std::array kFloats = {0.0F, -1.0F, 0.5F, 3.0F, 1e-30F, 1e9F, 1e30F, INFINITY, -INFINITY, NAN};
    const auto real = std::bit_cast<uint32_t>(kFloats[random_() % kFloats.size()]);
    field.number = field.type == pbf_wire_type::varint ? awkward_integer(field.number) : real;
    std::string& bytes = field.bytes;
    if (const size_t width = chance(2) ? 8 : 4; !bytes.empty() && bytes.size() % width == 0 && !chance(4)) {
      const int64_t element = width == 4 && chance(2) ? real : awkward_integer(0);
      bytes.replace(random_() % (bytes.size() / width) * width, width, reinterpret_cast<const char*>(&element), width);
    } else if (const size_t size = bytes.size(); size > 0) {
      bytes.resize(size + (chance(2) ? 0 : 8));
      bytes.resize(LLVMFuzzerMutate(bytes.data(), size, bytes.size()));
    }
    return field;
  }

  std::mt19937_64 random_;
};

size_t store(const std::string& bytes, char* out, size_t room) { return bytes.copy(out, room); }

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t room, unsigned seed) {
  Mutator mutator(seed);
  const Fields fields = parse({data, size});
  return fields.empty() || mutator.chance(12) ? LLVMFuzzerMutate(data, size, room)
                                              : store(mutator.mutate(fields, fields), data, room);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const char* first, size_t first_size, const char* second,
                                            size_t second_size, char* out, size_t room, unsigned seed) {
  const Fields fields = parse({first, first_size});
  return fields.empty() ? 0 : store(Mutator(seed).mutate(fields, parse({second, second_size})), out, room);
}
