// Classifies a drawn digit through the C ABI, with the foreign function API of Java 22 and later.
//
//   java --enable-native-access=ALL-UNNAMED ClassifyDigit.java examples/digits/model.onnx
import static java.lang.foreign.MemorySegment.NULL;
import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.util.Arrays;

public class ClassifyDigit {
  // Places in the table, from include/ortolan/abi_slots.def.
  static final int GET_ERROR_MESSAGE = 2, CREATE_ENV = 3, CREATE_SESSION = 7, RUN = 9, CREATE_TENSOR_WITH_DATA = 49,
      GET_TENSOR_DATA = 51, CREATE_CPU_MEMORY_INFO = 69, RELEASE_ENV = 92, RELEASE_STATUS = 93,
      RELEASE_MEMORY_INFO = 94, RELEASE_SESSION = 95, RELEASE_VALUE = 96, GET_BUILD_INFO = 254;
  static final int WARNING = 2, FLOAT = 1;

  static final Arena ARENA = Arena.global();
  static MemorySegment table;

  // The parameters have the types of the arguments. Whatever comes back is taken for a pointer.
  static MemorySegment invoke(MemorySegment function, Object... arguments) throws Throwable {
    MemoryLayout[] layouts = Arrays.stream(arguments)
        .map(x -> x instanceof Integer ? JAVA_INT : x instanceof Long ? JAVA_LONG : ADDRESS)
        .toArray(MemoryLayout[]::new);
    var handle = Linker.nativeLinker().downcallHandle(function, FunctionDescriptor.of(ADDRESS, layouts));
    return ((MemorySegment) handle.invokeWithArguments(arguments)).reinterpret(Long.MAX_VALUE);
  }

  static MemorySegment call(int slot, Object... arguments) throws Throwable {
    return invoke(table.getAtIndex(ADDRESS, slot), arguments);
  }

  // Calls a slot that returns a status, and whose last parameter receives a pointer.
  static MemorySegment get(int slot, Object... arguments) throws Throwable {
    MemorySegment out = ARENA.allocate(ADDRESS);
    Object[] all = Arrays.copyOf(arguments, arguments.length + 1);
    all[arguments.length] = out;
    MemorySegment status = call(slot, all);
    if (status.address() == 0) return out.get(ADDRESS, 0);
    String message = call(GET_ERROR_MESSAGE, status).getString(0);
    call(RELEASE_STATUS, status);
    throw new IllegalStateException(message);
  }

  static MemorySegment listOf(MemorySegment item) {
    return ARENA.allocateFrom(ADDRESS, item);
  }

  public static void main(String[] words) throws Throwable {
    MemorySegment base = invoke(SymbolLookup.libraryLookup("libonnxruntime.so", ARENA).find("OrtGetApiBase").get());
    table = invoke(base.get(ADDRESS, 0), 16);

    float[] stroke = new float[64];
    for (int row = 0; row < 8; ++row) stroke[row * 8 + 3] = stroke[row * 8 + 4] = 1;
    MemorySegment pixels = ARENA.allocateFrom(JAVA_FLOAT, stroke);

    MemorySegment env = get(CREATE_ENV, WARNING, ARENA.allocateFrom("java"));
    MemorySegment session = get(CREATE_SESSION, env, ARENA.allocateFrom(words[0]), NULL);
    MemorySegment cpu = get(CREATE_CPU_MEMORY_INFO, 0, 0);
    MemorySegment image = get(CREATE_TENSOR_WITH_DATA, cpu, pixels, pixels.byteSize(),
        ARENA.allocateFrom(JAVA_LONG, 1, 1, 8, 8), 4L, FLOAT);
    MemorySegment result = get(RUN, session, NULL, listOf(ARENA.allocateFrom("image")), listOf(image), 1L,
        listOf(ARENA.allocateFrom("probabilities")), 1L);

    float[] probabilities = get(GET_TENSOR_DATA, result).reinterpret(10 * Float.BYTES).toArray(JAVA_FLOAT);
    int digit = 0;
    for (int i = 1; i < probabilities.length; ++i) digit = probabilities[i] > probabilities[digit] ? i : digit;
    System.out.println(call(GET_BUILD_INFO).getString(0) + " sees a " + digit);

    call(RELEASE_VALUE, result);
    call(RELEASE_VALUE, image);
    call(RELEASE_MEMORY_INFO, cpu);
    call(RELEASE_SESSION, session);
    call(RELEASE_ENV, env);
  }
}
