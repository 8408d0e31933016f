// Formats nodes, weights and declarations on one line each, with their types. Names are not
// escaped.
#pragma once

#include <string>
#include <string_view>

#include "ir/graph.h"

namespace dtypefix {

// The name that a declaration is saved under.
std::string_view GetDeclaredName(const Declaration& declaration);
// Whether the attribute of `node` holds the number of an element type, as Cast's `to` does.
bool IsTypeAttribute(const Node& node, const Attribute& attribute);

class LineFormatter {
 public:
  // A name that starts with the path of `module` is shortened to the remainder: ".weight".
  explicit LineFormatter(std::string_view module) : module_(module) {}
  // Omits all names, so that the lines of repeated layers are equal.
  static LineFormatter CreateNameless();

  // "1e-06", "{0, 1}", "[64, 64]" for a tensor of that shape and more than a few elements.
  static std::string FormatValue(const Tensor& tensor);
  static std::string FormatValue(const Node& node, const Attribute& attribute);

  std::string_view FormatName(std::string_view name) const;
  // "y: float16 = Cast<to = float16>(x: float32)". Of the attributes that hold neither a type nor
  // a tensor, it shows those that `other`, if given, does not share.
  std::string FormatLine(const Node& node, const Node* other) const;
  // "one: float16 = constant 1"
  std::string FormatLine(const Value& initializer) const;
  // "output y: float16"
  std::string FormatLine(const Declaration& declaration, std::string_view role) const;

 private:
  std::string FormatTypedValue(const Value* value) const;

  std::string_view module_;
  bool nameless_ = false;
};

}  // namespace dtypefix
