extern "C" int tiny_answer();
