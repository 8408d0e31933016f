// Where a node came from in the exported program.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace dtypefix {

// Its name in the input, unless a pass created it.
std::string_view GetReportedName(const Value& value);

// "model.layers.3.input_layernorm": from node metadata, else from the node's name, else from the
// names of its weights. Empty if none of them names a module.
std::string GetModulePath(const Node& node);
// The module that owns a weight: from its name, else from its first user.
std::string GetModulePath(const Value& weight);
// "modeling_gemma.py:254", from the innermost frame of the exporter's stack trace. May be empty.
std::string GetSourceLine(const Node& node);
// "function local.Shrink", "Loop \"decode\" body": the graphs around a node. Empty in the main one.
std::string DescribeScope(const Graph& graph);

// Replaces each index by '*': "layers.3.mlp" gives "layers.*.mlp".
std::string ReplaceIndicesWithWildcard(std::string_view module);
// Folds repeats, keeping first-seen order: "layers.{0..5}.mlp", "layers.{0,2}.attn".
std::vector<std::string> FoldModules(std::span<const std::string> modules);

}  // namespace dtypefix
