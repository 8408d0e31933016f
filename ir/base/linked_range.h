#pragma once

#include <cstddef>

namespace dtypefix {

// A range over items chained by a `next` pointer. It reads that pointer one step ahead, so the
// current item may be unlinked.
template <typename Item>
class LinkedRange {
 public:
  class Iterator {
   public:
    using value_type = Item;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(Item* item = nullptr)
        : item_(item), next_(item == nullptr ? nullptr : item->next) {}
    Item& operator*() const { return *item_; }
    Iterator& operator++() { return *this = Iterator(next_); }
    Iterator operator++(int) {
      const Iterator previous = *this;
      ++*this;
      return previous;
    }
    bool operator==(const Iterator& other) const { return item_ == other.item_; }

   private:
    Item* item_;
    Item* next_;
  };

  explicit LinkedRange(Item* first) : first_(first) {}
  Iterator begin() const { return Iterator(first_); }
  Iterator end() const { return Iterator(); }

 private:
  Item* first_;
};

}  // namespace dtypefix
