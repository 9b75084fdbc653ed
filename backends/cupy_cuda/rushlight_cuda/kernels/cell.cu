// A step of a recurrent layer, after its matrix products. A place is one unit, and a row holds its gates.
//
// These are templates in the rows' type, so that only the one named OPERATION needs its operands to exist.

#include "arguments.cuh"
#include "functions.cuh"

template <class V> struct Lstm {
    V i, f, u, o, new_c;

    template <class Gates>
    Lstm(const Gates &gates, V c)
        : i(sigmoid_(gates[0])), f(sigmoid_(gates[1])), u(tanh(gates[2])), o(sigmoid_(gates[3])), new_c(f * c + i * u) {
    }
};

template <class R> void lstm_cell_(const R &rows) {
    const Lstm cell(rows.gates, rows.c[0]);
    rows.new_c.set(0, cell.new_c);
    rows.new_h.set(0, cell.o * tanh(cell.new_c));
}

template <class R> void lstm_cell_backward_(const R &rows) {
    const auto c = rows.c[0];
    const auto [i, f, u, o, new_c] = Lstm(rows.gates, c);
    const auto squashed = tanh(new_c), shown = (rows.grad_out[0] + rows.grad_new_h[0]) * o;
    const auto total = shown * (1 - squashed * squashed) + rows.grad_new_c[0];
    rows.grad_c.set(0, total * f);
    rows.grad_gates.set(0, total * i * u * (1 - i));
    rows.grad_gates.set(1, total * f * c * (1 - f));
    rows.grad_gates.set(2, total * i * (1 - u * u));
    rows.grad_gates.set(3, shown * squashed * (1 - o));
}

template <class V> struct Gru {
    V r, z, recalled, u, h;

    template <class Input, class Hidden>
    Gru(const Input &input, const Hidden &hidden, V h)
        : r(sigmoid_(input[0] + hidden[0])), z(sigmoid_(input[1] + hidden[1])), recalled(hidden[2]),
          u(tanh(input[2] + r * recalled)), h(h) {}
};

template <class R> void gru_cell_(const R &rows) {
    const Gru cell(rows.input, rows.hidden, rows.h[0]);
    rows.new_h.set(0, cell.u + cell.z * (cell.h - cell.u));
}

template <class R> void gru_cell_backward_(const R &rows) {
    const auto [r, z, recalled, u, h] = Gru(rows.input, rows.hidden, rows.h[0]);
    const auto total = rows.grad_out[0] + rows.grad_new_h[0], grad_u = total * (1 - z) * (1 - u * u);
    const auto grad_r = grad_u * r * recalled * (1 - r), grad_z = total * z * (1 - z) * (h - u);
    rows.grad_h.set(0, total * z);
    rows.grad_input.set(0, grad_r), rows.grad_hidden.set(0, grad_r);
    rows.grad_input.set(1, grad_z), rows.grad_hidden.set(1, grad_z);
    rows.grad_input.set(2, grad_u), rows.grad_hidden.set(2, grad_u * r);
}

KERNEL_FOR_EACH_PLACE { OPERATION(rows); }
