from feedline.formats.scratch import scratch


def test_a_buffer_is_used_again_only_when_no_view_of_it_is_left():
    view = scratch(1 << 20)[:100][::2].view("i1")
    view[:] = 1
    address = view.ctypes.data
    scratch(1 << 20)[:] = 2
    assert (view == 1).all()
    del view
    assert scratch(1 << 20).ctypes.data == address
