using System;
using System.Runtime.InteropServices;

/// <summary>The few calls of SDL 2 that the example needs.</summary>
static unsafe class Sdl
{
    public const uint Video = 0x20, Quit = 0x100;
    public const int Space = 44, Right = 79, Left = 80, Down = 81, Up = 82;
    const string Library = "SDL2";

    public record struct Rect(float X, float Y, float Width, float Height);

    [DllImport(Library)] public static extern int SDL_Init(uint flags);
    [DllImport(Library)] public static extern void SDL_Quit();
    [DllImport(Library)] public static extern IntPtr SDL_GetError();
    [DllImport(Library)] public static extern int SDL_PollEvent(uint* eventOf56Bytes);
    [DllImport(Library)] public static extern byte* SDL_GetKeyboardState(int* count);
    [DllImport(Library)] public static extern int SDL_SetRenderDrawColor(IntPtr renderer, byte r, byte g, byte b, byte a);
    [DllImport(Library)] public static extern int SDL_RenderClear(IntPtr renderer);
    [DllImport(Library)] public static extern int SDL_RenderFillRectF(IntPtr renderer, in Rect rect);
    [DllImport(Library)] public static extern void SDL_RenderPresent(IntPtr renderer);

    [DllImport(Library)]
    public static extern int SDL_RenderDrawLineF(IntPtr renderer, float x1, float y1, float x2, float y2);

    [DllImport(Library)]
    public static extern int SDL_CreateWindowAndRenderer(int w, int h, uint flags, out IntPtr window, out IntPtr renderer);
}
